#pragma once

#include <vector>

#include "abi/sm100.hpp"
#include "candidates/builtin/family.hpp"

// The planning that the kernels on the six-warp pipeline share.

namespace fmha {

/// The requested stages and way for P; by default, as many stages as fit, up to two.
abi::PipelineLayout choose_pipeline(const Problem& problem, const Tuning& requested, const DeviceSpec& device);

Tuning tuning_of(const abi::PipelineLayout& layout);

/// `own`, then the axes that `choose_pipeline` reads.
std::vector<TuningAxis> pipeline_axes(std::vector<TuningAxis> own);

}  // namespace fmha
