#pragma once

#include <cstddef>
#include <vector>

#include "candidates/builtin/family.hpp"

// The planning that the latent kernels share: a launch that runs a work list, and the merge of its splits.

namespace fmha {

struct LatentKernel {
  const char* path;
  const char* entry;
  int side;  ///< a CTA takes so many rows through as many keys at a time
  int cluster;
  int threads;
  int shared_bytes;
  Tuning tuning;  ///< compiled in, and reported
  Argument argument;
  size_t work_offset_bytes;  ///< of the abi::WorkList in the argument
};

/// `own`, then the axes that `plan_latent` reads.
std::vector<TuningAxis> latent_axes(std::vector<TuningAxis> own);

OrUnsupported<Plan> plan_latent(const Problem& problem, const Tuning& requested, const DeviceSpec& device,
                                LatentKernel kernel);

}  // namespace fmha
