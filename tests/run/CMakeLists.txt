fmha_tests(run BATCHED USES run)
