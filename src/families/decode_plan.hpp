#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "abi/decode.hpp"
#include "families/family.hpp"

// The planning that the split-KV decode kernels of all architectures share.

namespace fmha {

/// `own`, then the axes that `decode_tile_m` and `choose_split` read.
std::vector<TuningAxis> decode_axes(std::vector<TuningAxis> own);

/// Above any prefill kernel's where the query rows of a KV head fit one block.
int decode_suitability(const Problem& problem, const DeviceSpec& device);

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
  int key_multiple;  ///< a split starts on a multiple of this
  Tuning tuning;     ///< the axes that it is compiled for
};

/// A plan of one launch, whose first argument is the DecodeParams.
OrUnsupported<Plan> plan_decode(const Problem& problem, const abi::MergeLayout& merge, const DecodeKernel& kernel);

}  // namespace fmha
