fmha_tests(device USES device)
