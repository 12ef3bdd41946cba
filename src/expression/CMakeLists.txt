fmha_library(expression BATCHED USES core)
