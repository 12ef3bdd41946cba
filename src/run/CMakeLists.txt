fmha_library(run BATCHED USES builtin check conformance gpu manifest probes sim worker)
target_link_libraries(fmha_run PRIVATE fmha_cuda_headers)
