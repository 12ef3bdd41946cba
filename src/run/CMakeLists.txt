fmha_library(run BATCHED USES check compile config conformance cuda families peers probes results sim tuning)
target_link_libraries(fmha_run PRIVATE fmha_cuda_headers)
