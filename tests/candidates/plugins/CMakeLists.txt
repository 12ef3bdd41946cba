fmha_tests(plugins USES manifest)
fmha_python_tests(plugins)
