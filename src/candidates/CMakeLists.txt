fmha_library(candidate BATCHED USES device problem)
