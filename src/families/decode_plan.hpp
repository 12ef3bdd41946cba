#pragma once

#include <cstdint>
#include <string>

#include "abi/decode.hpp"
#include "families/family.hpp"

// The planning that the split-KV decode kernels of all architectures share.

namespace fmha {

/// The query rows of one KV head.
inline int64_t packed_rows(const Problem& problem) { return problem.sq * problem.group(); }

struct DecodeKernel {
  std::string path;
  std::string entry;
  int splits;
  int key_multiple;  ///< a split starts on a multiple of this
  Tuning tuning;     ///< the axes that it is compiled for
};

/// A plan of one launch, whose first argument is the DecodeParams.
OrUnsupported<Plan> plan_decode(const Problem& problem, const abi::MergeLayout& merge, const DecodeKernel& kernel);

}  // namespace fmha
