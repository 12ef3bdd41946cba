fmha_tests(config USES config)
