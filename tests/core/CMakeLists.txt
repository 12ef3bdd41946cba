fmha_tests(core USES core)
