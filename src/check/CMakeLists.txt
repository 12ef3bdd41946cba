fmha_library(check BATCHED USES problem)
# What vectorises the reference's loops. None of it changes how NaN and infinity behave.
target_compile_options(fmha_check PRIVATE -fopenmp-simd -ffp-contract=fast -fno-math-errno -fno-trapping-math)
