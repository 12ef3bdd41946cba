// sm100-prefill: persistent attention on tcgen05, by one CTA or a pair, with two Q subtiles of 128 queries in each CTA
// where they fit.
//
// Each Q subtile has a softmax warpgroup. One warpgroup writes O for both, and the last holds the MMA warp and a loader
// each for Q, K and V. A step is one Q subtile on one KV tile, and its S and P lie in a slot of tensor memory.
//
// Barrier          One for each      Arrivals        Says                                    Waited for by
// q, k, v full     buffer            TMA             it is loaded, in both CTAs              MMA
// q, k, v empty    buffer            MMA's commit    its last MMA is done                    its loader
// scores_full      Q subtile, slot   MMA's commit    S is ready                              softmax
// probs_full       slot              softmax warps   the early keys' P has overwritten S     MMA
// late_probs_full  slot              softmax warps   so has the late keys'                   MMA
// totals_full      Q subtile         softmax warps   the rows' sums are in shared memory     epilogue
// totals_empty     Q subtile         epilogue warps  they have been read                     softmax
// output_full      Q subtile         MMA's commit    the tile's last P V is done             epilogue
// output_empty     Q subtile         epilogue warps  O is in registers                       MMA
// tile_wanted      cluster           K's loader      the tile is nearly loaded               Q's loader

#include "sm100/prefill/epilogue.cuh"
#include "sm100/prefill/issuer.cuh"
#include "sm100/prefill/loaders.cuh"
#include "sm100/prefill/softmax.cuh"

namespace fmha::prefill {

enum IssuingWarp { kQueryWarp, kKeyWarp, kValueWarp, kMmaWarp };

/// Takes or gives up registers, for a whole warpgroup.
template <int kRegisters>
FMHA_DEVICE void keep_registers() {
  if constexpr (kRegisters > registers_at_launch(kConfig.threads()))
    setmaxnreg_inc<kRegisters>();
  else
    setmaxnreg_dec<kRegisters>();
}

extern "C" __global__ __launch_bounds__(kConfig.threads(),
                                        1) void sm100_prefill(const __grid_constant__ Params params,
                                                              const __grid_constant__ TensorMap o_map) {
  const int warp = warp_index();
  if constexpr (kLayout.cluster == 2) sync_cluster_relaxed();  // the peer must be running before an allocation
  if (warp == 0) {
    Group::alloc(Buffers().tmem_slot(), kTmemColumns);
  } else if (warp == 1) {
    Buffers().init_barriers();
  } else if (warp == 2 && elect_one()) {
    prefetch_tensor_map(params.q);
    prefetch_tensor_map(params.k);
    prefetch_tensor_map(params.v);
    prefetch_tensor_map(o_map);
  }
  Group::sync();

  // Each role looks up its own warp and addresses. What lives across `setmaxnreg` is apt to be spilled.
  const int warpgroup = warp / kWarpgroupWarps;
  if (warpgroup < kLayout.subtiles) {
    keep_registers<kConfig.softmax_registers()>();
    SoftmaxWarp(params, warp_index_afresh()).run();
  } else if (warpgroup == kLayout.subtiles) {
    keep_registers<kConfig.epilogue_registers()>();
    Epilogue(params, o_map, warp_index_afresh() % kWarpgroupWarps).run();
  } else {
    keep_registers<kConfig.issuer_registers()>();
    const int role = warp_index_afresh() % kWarpgroupWarps;
    if (role == kQueryWarp)
      schedule_and_load_queries(params);
    else if (role == kKeyWarp)
      StageLoader<Loaded::kKeys>(params).run();
    else if (role == kValueWarp)
      StageLoader<Loaded::kValues>(params).run();
    else
      Issuer().run(params);
  }
  Group::sync();
  if (warp_index_afresh() == 0) Group::dealloc(Buffers().tmem(), kTmemColumns);
}

}  // namespace fmha::prefill
