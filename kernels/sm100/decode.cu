// sm100-decode: attention for few query rows, with the keys on the M side of the MMAs (abi/sm100_decode.hpp). The query
// heads of a KV head are packed into the rows of a unit. Each CTA takes a stretch of all units' KV tiles, and a
// unit that several CTAs share is merged within the launch.
//
// Barrier       Arrivals                        Says                                    Waited for by
// q full        the loader of Q                 the item's Q is there                   Q K
// q empty       Q K's commit                    the item's last Q K is done             the loader of Q
// stage full    its loader, and the bytes       a KV tile of K, or of V, has landed     its MMAs, or its widening warps
// stage empty   a commit, or those warps        they have read it                       its loader
// slot full     each widening warp              128 columns are in tensor memory        their MMAs
// slot empty    a commit                        the MMAs have read them                 the widening warps
// scores full   Q K's commit                    S is ready                              softmax
// probs full    each softmax warp               S is read, P written, O scaled or gone  Q K, P V
// output full   P V's commit                    O has the KV tile, and its P is free    softmax
// inbox         the bytes of a cluster's CTAs   their results for this CTA's rows       softmax
// staging full  each softmax warp               an item's result is in shared memory    the storer
// staging empty the storer                      it has left                             softmax
// merges        the storer                      which units this CTA must merge         all warpgroups

#include "sm100/decode/issuers.cuh"
#include "sm100/decode/loaders.cuh"
#include "sm100/decode/rows.cuh"
#include "sm100/decode/storer.cuh"
#include "sm100/decode/widening.cuh"

namespace fmha::sm100::decode {

/// The loaders set up their own barriers, and start without waiting for anyone.
template <class Ring, class Load>
FMHA_DEVICE void start_loader(Ring ring, int readers, Load load) {
  if (elect_one()) {
    ring.init(readers);
    fence_mbarrier_init();
  }
  __syncwarp();
  named_barrier_arrive(kStartBarrier, kConfig.threads());
  if constexpr (kConfig.cluster > 1) cluster_arrive_relaxed();
  load();
}

/// For all other warps.
FMHA_DEVICE TmemAddress start(Shared shared, int warp) {
  if (warp == kTmemWarp) {
    tmem_alloc(shared.tmem_slot(), kConfig.tmem_columns());
    tmem_relinquish_alloc_permit();
  } else if (warp == 1 && elect_one()) {
    shared.init_inner_barriers();
  }
  __syncwarp();
  tcgen05_fence_before_sync();
  named_barrier_sync(kStartBarrier, kConfig.threads());
  tcgen05_fence_after_sync();
  if constexpr (kConfig.cluster > 1) cluster_arrive_relaxed();
  return {load_shared_word(shared.tmem_slot())};
}

extern "C" __global__ __launch_bounds__(kConfig.threads(), 1) void sm100_decode(const __grid_constant__ Params params) {
  if (threadIdx.x == 0) {
    prefetch_tensor_map(params.k);
    prefetch_tensor_map(params.v);
  }
  const Shared shared;
  const int warp = warp_index(), helper = warp - kConfig.first_helper();
  if (helper == Config::kQueryLoader) {
    start_loader(shared.q_ring(), 1, [&] { load_queries(params, shared); });
  } else if (helper >= 0 && helper <= Config::kValueLoader) {
    if (helper == Config::kKeyLoader)
      start_loader(shared.stage_ring(false), kStageReaders, [&] { load_tiles<false>(params, shared); });
    else
      start_loader(shared.stage_ring(true), kStageReaders, [&] { load_tiles<true>(params, shared); });
  } else {
    const TmemAddress tmem = start(shared, warp);
    const int widening_group = warp / kWarpgroupWarps - kConfig.softmax_groups();
    if (widening_group < 0) {
      attend(params, shared, tmem, warp);
    } else if (helper == Config::kScoresIssuer) {
      multiply_keys(params, shared, tmem);
    } else if (helper == Config::kValuesIssuer) {
      multiply_values(params, shared, tmem);
    } else if (helper == Config::kStorer) {
      if constexpr (kConfig.has_storer) Storer(params, shared).run();
    } else if constexpr (kConfig.widens()) {
      if (widening_group == 0)
        widen_keys(params, shared, tmem.quarter_of(warp));
      else
        widen_values(params, shared, tmem.quarter_of(warp), warp % kWarpgroupWarps, widening_group - 1);
    }
    if (kConfig.has_storer && kMergesClusters && helper < 0) Merger::run_for_storer(params, shared);
  }
}

}  // namespace fmha::sm100::decode
