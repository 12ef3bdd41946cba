fmha_tests(results USES results)
