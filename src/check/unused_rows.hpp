#pragma once

#include <cstdint>
#include <vector>

#include "check/tensors.hpp"

// Rows of the inputs that must have no effect: keys that no query sees, and a ragged batch's padding.

namespace fmha {

/// As [batch, all_keys]: whether some query sees the key.
std::vector<bool> keys_in_use(const Problem& problem, const Inputs& inputs);

/// Whether the problem can have any.
bool has_unused_rows(const Problem& problem);
/// Writes NaN over them.
void poison_unused_rows(const Problem& problem, Inputs& inputs);

}  // namespace fmha
