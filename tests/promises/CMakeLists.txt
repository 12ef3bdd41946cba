fmha_python_tests(promises)
