fmha_library(calibration BATCHED USES gpu sim)
