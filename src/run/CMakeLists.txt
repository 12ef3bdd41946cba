fmha_library(run BATCHED USES check device config conformance gpu builtin cudnn probes results sim tuning)
target_link_libraries(fmha_run PRIVATE fmha_cuda_headers)
