fmha_library(registry USES builtin cudnn library manifest python)
target_compile_options(fmha_registry PRIVATE -O1)  # nothing here is hot, and it builds much faster
