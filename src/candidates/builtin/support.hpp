#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/unsupported.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// What a problem may ask for, beyond 16-bit attention under any mask with any ratio of heads.
enum class Feature : uint8_t {
  kFp8,
  kFp8Cache,
  kWindow,
  kSoftcap,
  kSinks,
  kTransposedV,
  kRagged,
  kPaged,
  kSharedKv,
  kLists,
};

std::vector<Feature> all_features();
std::vector<Feature> features_of(const Problem& problem);

/// The problems that a family takes. Its planner sees no others, and `list kernels` prints this.
struct Support {
  int64_t most_hd = 256;
  int64_t most_hdv = 256;
  std::vector<std::pair<int64_t, int64_t>> only_head_dims;  ///< if there are any, these hd and hdv instead
  std::vector<Feature> needs;                               ///< it runs only problems that have all of these
  std::vector<Feature> lacks;                               ///< and none of these
};

/// Why a kernel with this support cannot run the problem, if so. Past this check, sizes fit an int.
std::optional<Unsupported> check_support(std::string_view kernel, const Support& support, const Problem& problem);

struct SupportLine {
  std::string_view heading;
  std::string text;
};

std::vector<SupportLine> describe(const Support& support);

}  // namespace fmha
