fmha_tests(report USES report)
fmha_python_tests(report)
