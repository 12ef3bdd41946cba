fmha_tests(probes USES probes)
fmha_python_tests(probes)
