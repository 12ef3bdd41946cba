fmha_library(cuda USES plan)
target_link_libraries(fmha_cuda PRIVATE fmha_cuda_headers)
