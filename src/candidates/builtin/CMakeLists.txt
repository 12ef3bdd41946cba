fmha_library(builtin USES device problem)
