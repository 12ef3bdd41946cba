fmha_tests(run BATCHED USES run)
fmha_python_tests(run)
