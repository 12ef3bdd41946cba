fmha_python_tests(scripts)
