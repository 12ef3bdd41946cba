fmha_tests(run USES run)
