fmha_library(plan USES core)
