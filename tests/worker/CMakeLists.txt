fmha_tests(worker USES worker)
