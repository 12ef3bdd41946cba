#pragma once

#include "check/explain/ledger.hpp"

namespace fmha::explaining {

/// What is known of a kernel's output.
struct Output {
  std::optional<FloatMatrix> o;  ///< its rows in the order of the queries
  std::optional<Where> store;
  /// From the check, whose bounds are tighter than the matcher's. A script has none.
  std::optional<bool> passed;
  bool only_lse_is_wrong = false;
  bool has_completed = true;  ///< otherwise a fault ended the launch
};

/// Why the MMAs of this recording cannot be followed at all, if that is so.
std::optional<std::string> why_not_followed(const Recording& recording);

/// Weighs the ledger's suspicions by what came of them. `attention` is the ledger's, or the same with a mask.
Explanation conclude(Ledger& ledger, const Attention& attention, const Output& output);

/// All of it, for a kernel whose problem is known.
Explanation explain_recording(const Recording& recording, const Attention& attention, const Output& output);

}  // namespace fmha::explaining
