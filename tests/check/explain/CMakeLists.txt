fmha_tests(explain USES explain)
