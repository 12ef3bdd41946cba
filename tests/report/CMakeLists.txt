fmha_python_tests(report)
