#pragma once

#include <string>

#include "candidates/prepared.hpp"

namespace fmha {

/// Puts each call inside the NVTX range "fmha-bench", and inside one named `label` within that, so that a profiler can
/// pick it out. With no profiler attached, the ranges do nothing.
void mark_for_profiler(PreparedKernel& kernel, const std::string& label);

/// On the simulator, runs each call under lenient hazards. The kernel that comes next finds them as they were.
void run_leniently(PreparedKernel& kernel, Device& device);

}  // namespace fmha
