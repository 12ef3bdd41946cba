#pragma once

#include <optional>

#include "core/unsupported.hpp"
#include "plan/plan.hpp"
#include "problem/problem.hpp"

// Tensor maps whose box is one panel (abi/panels.hpp) of Q, K, V or O.

namespace fmha {

/// Why boxes cannot keep clear of the keys that no query sees, which may hold NaN.
std::optional<Unsupported> check_tma_limits(const Problem& problem);

inline int64_t first_mapped_key(const Problem& problem) { return problem.first_visible_key(0); }
inline int64_t mapped_keys(const Problem& problem) {
  return problem.visible_keys(problem.sq - 1) - first_mapped_key(problem);
}

/// (column, head, position, batch): a box of `heads` by `positions` gives packed rows.
TensorMapRef query_map(const Problem& problem, int heads, int positions);

/// The same for O.
TensorMapRef output_map(const Problem& problem, int heads, int positions);

/// Takes a map as a kernel parameter of its own.
Argument map_argument(TensorMapRef map);

/// (column, key, KV head, batch). It holds just the keys that some query sees, from `first_mapped_key` on, so that
/// all others load as zeros.
TensorMapRef key_map(const Problem& problem, int box_rows);

/// (column, key, KV head, batch or page), over all that K's buffer holds: the kernel must keep clear of unseen keys.
TensorMapRef stored_keys_map(const Problem& problem, int box_rows);

/// As K's; if V is transposed, (key, column, KV head, batch).
TensorMapRef value_map(const Problem& problem, int box_rows);

}  // namespace fmha
