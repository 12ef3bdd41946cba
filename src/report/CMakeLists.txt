fmha_library(report USES results)
