fmha_library(gpu BATCHED USES device)
target_link_libraries(fmha_gpu PRIVATE fmha_cuda_headers)
