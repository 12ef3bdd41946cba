#pragma once

#include <optional>

#include "check/backward/compare.hpp"

namespace fmha {

/// Says which gradients of a failed comparison are wrong, where, and what that is consistent with. It keeps a diagnosis
/// that already names a cause.
void diagnose_gradients(std::optional<Diagnosis>& diagnosis, const GradientEvidence& evidence,
                        const Comparison& comparison);

}  // namespace fmha
