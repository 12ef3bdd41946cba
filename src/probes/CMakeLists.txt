fmha_library(probes USES families)
