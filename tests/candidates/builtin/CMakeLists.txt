fmha_tests(builtin BATCHED USES run)
fmha_python_tests(builtin)
