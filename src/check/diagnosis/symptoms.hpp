#pragma once

#include <optional>
#include <vector>

#include "check/diagnosis/evidence.hpp"

// Explanations that need no model of a kernel. Each takes wrong rows, the worst first.

namespace fmha {

/// For NaN, infinity and poison, which no formula can be fitted to.
std::optional<LikelyCause> explain_non_finite(const Evidence& evidence, const std::vector<RowEvidence>& rows);

/// The right numbers, in the wrong columns or rows.
std::optional<LikelyCause> explain_misplacement(const Evidence& evidence, const std::vector<RowEvidence>& rows);

/// The right numbers times one factor.
std::optional<LikelyCause> explain_one_factor(const std::vector<RowEvidence>& rows);

/// What is true of many faults: zeros, or a factor for each row.
std::optional<LikelyCause> explain_loosely(const std::vector<RowEvidence>& rows);

}  // namespace fmha
