fmha_library(probes BATCHED USES families)
