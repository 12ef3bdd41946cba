#pragma once

#include <optional>

#include "check/backward/tensors.hpp"
#include "check/bounds.hpp"

namespace fmha {

/// Every element under tight bounds, in a time that grows with the lengths and not with their product. That needs
/// inputs in which each head has only a few distinct rows of Q with their dO, up to the sign of dO. Empty if the logits
/// lie too far apart for it.
std::optional<ExpectedGradients> expect_repeated_gradients(const Problem& problem, const BackwardInputs& inputs,
                                                           const ReferenceOptions& options);

}  // namespace fmha
