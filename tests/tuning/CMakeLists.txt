fmha_tests(tuning USES tuning sim)
fmha_python_tests(tuning)
