fmha_library(exec USES sim results)
