fmha_tests(compile USES compile)
