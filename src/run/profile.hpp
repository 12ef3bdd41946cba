#pragma once

#include <string>

#include "run/job/candidate.hpp"

namespace fmha {

/// Puts each call inside the NVTX range "fmha-bench", and inside one named `label` within that, so that a profiler can
/// pick it out. With no profiler attached, the ranges do nothing.
void mark_for_profiler(Candidate& candidate, const std::string& label);

}  // namespace fmha
