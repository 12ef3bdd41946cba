fmha_tests(gpu USES gpu)
