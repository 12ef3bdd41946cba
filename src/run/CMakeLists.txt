fmha_library(run USES check compile config conformance cuda families peers results sim)
