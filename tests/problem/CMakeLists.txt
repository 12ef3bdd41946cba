fmha_tests(problem BATCHED USES problem)
fmha_python_tests(problem)
