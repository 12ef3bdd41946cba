fmha_library(run USES check compile cuda families peers)
