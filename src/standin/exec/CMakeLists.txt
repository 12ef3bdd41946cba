fmha_library(exec BATCHED USES sim results)
