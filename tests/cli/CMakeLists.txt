fmha_python_tests(cli)
