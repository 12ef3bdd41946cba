#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/unsupported.hpp"
#include "problem/features.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// The most keys, and query rows in all. Sums of a few such numbers fit an int.
inline constexpr int64_t kMaxRows = int64_t{1} << 29;

/// What a kernel gets by taking its strides from the layout, and each query's range of keys from attention/mask.cuh.
Features view_features();
/// And by applying attention/pair_rules.cuh.
Features pair_features();

/// The problems that a family takes. Its planner sees no others, and `list kernels` prints this.
struct Support {
  int64_t max_hd = 256;
  int64_t max_hdv = 256;
  std::vector<std::pair<int64_t, int64_t>> only_head_dims;  ///< if there are any, these hd and hdv instead
  Features takes;                                           ///< it runs only problems with no other feature
  Features needs;                                           ///< and with all of these
};

/// Why a kernel with this support cannot run the problem, if so. Past this check, sizes fit an int.
std::optional<Unsupported> check_support(std::string_view kernel, const Support& support, const Problem& problem);

struct SupportLine {
  std::string_view heading;
  std::string text;
};

std::vector<SupportLine> describe(const Support& support);

}  // namespace fmha
