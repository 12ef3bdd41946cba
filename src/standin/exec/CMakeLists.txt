fmha_library(exec BATCHED USES explain sim results)
