fmha_tests(plugins USES plugins)
fmha_python_tests(plugins)
