#pragma once

#include "device/plan.hpp"
#include "problem/problem.hpp"

// The host's side of abi/packed_values.hpp.

namespace fmha {

/// Puts the launch that packs V before the plan's others, and adds the workspace that it fills.
void pack_values_first(Plan& plan, const Problem& problem, int spare_keys);

/// (column, row, KV head, batch) of that workspace.
TensorMapRef packed_value_map(const Problem& problem, int box_rows);

}  // namespace fmha
