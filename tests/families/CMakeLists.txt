fmha_tests(families USES families compile)
