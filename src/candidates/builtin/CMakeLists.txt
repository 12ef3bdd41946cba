fmha_library(builtin USES candidate)
