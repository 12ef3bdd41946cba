#pragma once

#include "check/backward/compare.hpp"
#include "check/diagnosis/evidence.hpp"

namespace fmha {

/// The usual mistake that fits the wrong rows around `worst`, or the cause "unknown".
LikelyCause explain_gradient(const GradientEvidence& evidence, Gradient gradient, const RowId& worst);

}  // namespace fmha
