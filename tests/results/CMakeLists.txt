fmha_tests(results BATCHED USES results)
