fmha_python_tests(docs)
