fmha_tests(prediction BATCHED USES sim)
fmha_python_tests(prediction)
