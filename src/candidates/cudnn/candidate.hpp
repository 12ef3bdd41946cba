#pragma once

#include <memory>
#include <string>

#include "candidates/candidate.hpp"

namespace fmha {

/// cuDNN's fused attention. Each execution plan that it offers is an alternative.
std::shared_ptr<const Candidate> cudnn_candidate(std::string request);

}  // namespace fmha
