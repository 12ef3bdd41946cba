fmha_tests(families USES run)
