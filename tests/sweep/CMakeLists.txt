fmha_tests(sweep BATCHED USES sweep)
fmha_python_tests(sweep)
