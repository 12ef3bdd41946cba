fmha_library(run USES check compile config cuda families peers results sim)
