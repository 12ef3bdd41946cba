#pragma once

#include "plan/plan.hpp"
#include "problem/problem.hpp"

// Tensor maps whose box is one panel (abi/panels.hpp) of Q, K, V or O.

namespace fmha {

/// (column, head, position, batch): a box of `heads` by `positions` gives packed rows.
TensorMapRef query_map(const Problem& problem, int heads, int positions);

/// The same for O.
TensorMapRef output_map(const Problem& problem, int heads, int positions);

/// Takes a map as a kernel parameter of its own.
Argument map_argument(TensorMapRef map);

/// (column, key, KV head, batch). It ends at the last key that a query sees, so that later ones load as zeros.
TensorMapRef key_map(const Problem& problem, int box_rows);

/// As K's; if V is transposed, (key, column, KV head, batch).
TensorMapRef value_map(const Problem& problem, int box_rows);

}  // namespace fmha
