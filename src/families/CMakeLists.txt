fmha_library(families USES plan problem)
