fmha_library(run BATCHED USES builtin check conformance explain gpu manifest probes sim worker)
target_link_libraries(fmha_run PRIVATE fmha_cuda_headers)
