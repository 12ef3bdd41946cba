#pragma once

#include "gpu/gpu.hpp"
#include "prediction/parameters.hpp"

namespace fmha::calibration {

/// Times every microbenchmark as attention kernels are timed.
prediction::Measurements measure(Gpu& gpu);

}  // namespace fmha::calibration
