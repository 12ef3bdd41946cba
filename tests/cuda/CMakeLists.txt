fmha_tests(cuda USES cuda)
