#pragma once

#include <vector>

#include "candidates/builtin/family.hpp"

namespace fmha {

/// The kernels of a backward pass that stores dS (abi/stored_ds.hpp).
struct StoredDsKernels {
  struct Kernel {
    KernelSource source;
    int threads;
    int shared_bytes;
  };

  int side;                  ///< the keys of a CTA, and the queries of a step
  std::vector<Kernel> keys;  ///< which between them give dK, dV and dS
  Kernel queries;
};

OrUnsupported<Plan> plan_stored_ds(const Problem& problem, const Tuning& requested, const DeviceSpec& device,
                                   const StoredDsKernels& kernels);

}  // namespace fmha
