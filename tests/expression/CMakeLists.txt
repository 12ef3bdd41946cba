fmha_tests(expression USES expression)
