#pragma once

#include <vector>

#include "device/plan.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// The buffers "q_lens" and "kv_lens", which an even batch has too.
std::vector<Workspace> length_tables(const Problem& problem);

}  // namespace fmha
