fmha_tests(families BATCHED USES run)
fmha_python_tests(families)
