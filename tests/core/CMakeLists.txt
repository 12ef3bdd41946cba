fmha_tests(core BATCHED USES core)
