fmha_python_tests(exec)
