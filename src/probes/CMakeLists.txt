fmha_library(probes BATCHED USES builtin)
