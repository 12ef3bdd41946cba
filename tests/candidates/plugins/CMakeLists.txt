fmha_tests(plugins BATCHED USES manifest)
fmha_python_tests(plugins)
