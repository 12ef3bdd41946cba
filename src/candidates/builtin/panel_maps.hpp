#pragma once

#include <optional>
#include <string>

#include "core/unsupported.hpp"
#include "device/plan.hpp"
#include "problem/layout.hpp"

// Tensor maps whose box is one panel (abi/panels.hpp) of Q, K, V or O.

namespace fmha {

/// Why boxes cannot keep clear of the keys that no query sees, which may hold NaN.
std::optional<Unsupported> check_tma_limits(const Problem& problem);

/// The key that kernels count from.
inline int64_t first_mapped_key(const Problem& problem) {
  return problem.is_ragged() || problem.is_paged() ? 0 : problem.first_visible_key(0);
}
inline int64_t mapped_keys(const Problem& problem) {
  return problem.visible_keys(problem.sq - 1) - first_mapped_key(problem);
}

/// The keys that K's buffer has room for, of each KV head.
int64_t stored_keys(const Problem& problem);

/// (column, head, position, batch): a box of `heads` by `positions` gives packed rows.
TensorMapRef query_map(const Problem& problem, int heads, int positions);

/// The same for O. In a ragged batch it clips (abi/clipped_box.hpp): (column, head, row, origin).
TensorMapRef output_map(const Problem& problem, int heads, int positions);

/// (column, row), over every token and head of a tensor. `.tile::gather4` needs a box of one row.
TensorMapRef gather_map(std::string buffer, const TensorLayout& layout, int64_t columns, int box_rows = 1);

/// The same map for panels whose rows have 32, 64 or 128 bytes.
TensorMapRef narrowed_to(TensorMapRef map, int panel_bytes);

/// Takes a map as a kernel parameter of its own.
Argument map_argument(TensorMapRef map);

/// The largest box of K or V that divides `keys`, lies in one page, and is never clipped on both sides.
int key_box_rows(const Problem& problem, int keys);

/// With so few keys in a box, issuing the boxes takes longer than the kernel's work, and other kernels are faster.
bool has_small_boxes(const Problem& problem);

/// (column, key, KV head, batch). It holds just the keys that some query sees, from `first_mapped_key` on, so that
/// all others load as zeros. For a ragged batch or a paged cache it clips instead: (column, row, KV head, origin).
TensorMapRef key_map(const Problem& problem, int box_rows);

/// (column, key, KV head, batch or page), over all that the buffer "k" or "v" holds: the kernel must keep clear of
/// unseen keys.
TensorMapRef stored_rows_map(const Problem& problem, std::string buffer, const TensorLayout& layout, int64_t columns,
                             int box_rows);

/// The same for a buffer with the shape of Q or O: (column, position, head, batch).
TensorMapRef query_rows_map(const Problem& problem, std::string buffer, const TensorLayout& layout, int64_t columns,
                            int box_rows);

/// As K's; if V is transposed, (key, column, KV head, batch).
TensorMapRef value_map(const Problem& problem, int box_rows);

}  // namespace fmha
