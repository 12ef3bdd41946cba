fmha_library(expression BATCHED USES core)
target_compile_options(fmha_expression PRIVATE -O1)  # nothing here is hot, and it builds much faster
