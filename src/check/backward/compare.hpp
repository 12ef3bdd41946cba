#pragma once

#include <optional>
#include <vector>

#include "check/backward/tensors.hpp"
#include "check/compare.hpp"

namespace fmha {

/// Gradients beside what they should be.
struct GradientEvidence {
  const Problem& problem;
  const BackwardInputs& inputs;
  const ExpectedGradients& expected;
  const Gradients& got;

  /// Widens a row into `to`, which has room for it.
  void read(Gradient gradient, int64_t row, float* to) const;
  /// Each element's error over its bound. A row without an answer need only be finite.
  std::vector<double> ratios(Gradient gradient, int64_t row) const;
};

/// Of every gradient that is there.
Comparison compare_gradients(const GradientEvidence& evidence, const Criteria& criteria);

}  // namespace fmha
