fmha_tests(expression BATCHED USES expression)
