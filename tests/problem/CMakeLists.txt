fmha_tests(problem USES problem)
