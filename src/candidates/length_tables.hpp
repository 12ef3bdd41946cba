#pragma once

#include <vector>

#include "device/plan.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// The buffers that the problem alone decides: "q_lens" and "kv_lens", which an even batch has too, and those of its
/// pair rules.
std::vector<Workspace> length_tables(const Problem& problem);

}  // namespace fmha
