fmha_python_tests(standin)
