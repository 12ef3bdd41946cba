#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "abi/decode.hpp"
#include "families/family.hpp"
#include "plan/arch.hpp"

// The planning that the split-KV decode kernels of all architectures share.

namespace fmha {

/// Up to this many query rows of a KV head, a problem is bound by reading K and V.
constexpr int kDecodeRows = 64;

/// `own`, then the axes that set the rows and the splits.
std::vector<TuningAxis> decode_axes(std::vector<TuningAxis> own, int most_tile_m = kDecodeRows);

/// Above every other kernel's up to kDecodeRows, and below it from there.
int decode_suitability(const Problem& problem, const DeviceSpec& device);

/// The query rows of one KV head, in the longest sequence.
inline int64_t packed_rows(const Problem& problem) { return problem.sq * problem.group(); }

/// From the first key that a query of a sequence sees to the last.
int64_t longest_key_span(const Problem& problem);

int decode_tile_m(const Problem& problem, const Tuning& requested);

struct KeySplit {
  int splits;
  int cluster;
};

/// For a kernel that needs `steps` stages for all the keys.
KeySplit choose_split(const Problem& problem, int tile_m, int64_t steps, const Tuning& requested,
                      const DeviceSpec& device);

struct DecodeKernel {
  std::string path;
  std::string entry;
  int splits;
  int key_multiple;       ///< a split starts on a multiple of this
  int64_t first_key = 0;  ///< that the kernel counts from
  Tuning switches;        ///< more defines, which are no axes
  Tuning tuning;          ///< the axes that it is compiled for
};

/// A plan of one launch, whose first argument is the DecodeParams.
OrUnsupported<Plan> plan_decode(const Problem& problem, const abi::MergeLayout& merge, const DecodeKernel& kernel);

}  // namespace fmha
