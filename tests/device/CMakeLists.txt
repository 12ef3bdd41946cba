fmha_tests(device BATCHED USES device)
