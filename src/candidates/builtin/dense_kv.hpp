#pragma once

#include <optional>

#include "core/unsupported.hpp"
#include "device/plan.hpp"
#include "problem/problem.hpp"

// The host's side of attention/copy_kv.cu.

namespace fmha {

/// The same problem, with K and V contiguous and in the type of Q.
Problem with_dense_kv(Problem problem);

/// The query rows that see a key, on average over the keys that are seen. The copy pays where they are many.
double rows_per_key(const Problem& problem);

/// Why K and V cannot be copied, if so.
std::optional<Unsupported> check_kv_copy(const Problem& problem);

/// Takes a plan for `with_dense_kv(problem)`, has it read K and V from workspaces, and puts the launch that fills those
/// before its others.
void copy_kv_first(Plan& plan, const Problem& problem);

}  // namespace fmha
