fmha_library(problem BATCHED USES core expression)
