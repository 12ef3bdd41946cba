fmha_library(problem USES core)
