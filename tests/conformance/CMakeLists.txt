fmha_tests(conformance USES conformance)
