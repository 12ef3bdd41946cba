fmha_library(explain BATCHED USES check sim)
