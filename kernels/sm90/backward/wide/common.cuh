#pragma once

#include "abi/sm90_wide_backward.hpp"
#include "attention/backward/ds_loader.cuh"
#include "sm90/backward/pairs.cuh"

namespace fmha::backward {

using Params = StoredDsParams;
using Layout = WideBackwardLayout;
__device__ constexpr Layout kLayout{kDsLayout};
constexpr int kConsumerWarps = Layout::kConsumers * kWarpgroupWarps;
constexpr int kProducerRegisters = 40;
constexpr int kConsumerRegisters = (3 * registers_at_launch(Layout::kThreads) - kProducerRegisters) / 2;

/// The frame of both kernels: one warp loads, and two warpgroups consume.
template <class Init, class Load, class Consume>
FMHA_DEVICE void run_roles(Init init, Load load, Consume consume) {
  const int warp = warp_index();
  if (warp == 0 && elect_one()) {
    init();
    fence_mbarrier_init();
  }
  __syncthreads();
  sync_cluster_relaxed();
  if (warp < kWarpgroupWarps) {
    setmaxnreg_dec<kProducerRegisters>();
    if (warp == 0) load();
  } else {
    setmaxnreg_inc<kConsumerRegisters>();
    consume(warp / kWarpgroupWarps - 1, warp % kWarpgroupWarps);
  }
  // No CTA may leave while the other can still arrive on its barriers.
  sync_cluster_relaxed();
}

}  // namespace fmha::backward
