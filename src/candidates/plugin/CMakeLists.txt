fmha_library(plugin BATCHED USES candidate config exec expression worker)
