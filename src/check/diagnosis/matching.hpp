#pragma once

#include <optional>
#include <vector>

#include "check/diagnosis/evidence.hpp"
#include "check/diagnosis/known_faults.hpp"

namespace fmha {

/// The known faults that best reproduce some wrong rows.
struct Matches {
  std::optional<LikelyCause> whole;   ///< O and the LSE
  std::optional<LikelyCause> o_only;  ///< O, whatever the LSE
};

/// `rows` are finite and of one head, the worst first.
Matches match_known_faults(const Evidence& evidence, const std::vector<RowEvidence>& rows, KernelTraits kernel);

}  // namespace fmha
