fmha_library(worker BATCHED USES results)
target_compile_options(fmha_worker PRIVATE -O1)  # nothing here is hot, and it builds much faster
