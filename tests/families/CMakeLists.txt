fmha_tests(families USES run)
fmha_python_tests(families)
