// sm100-prefill: persistent attention on tcgen05, with two Q subtiles of 128 queries in flight where they fit.
//
// Each Q subtile has a softmax warpgroup. One warpgroup corrects and writes O for both, and the last holds the loaders
// and the scheduler (whose barriers are as in sm90-prefill) and the MMA warp. For each Q subtile:
//
// Barrier        Arrivals        Says                                          Waited for by
// scores_full    MMA's commit    S is ready, and the P V before it done        softmax
// probs_full     128 softmax     P has overwritten S                           MMA
// factors_full   128 softmax     the rows' factors are in shared memory        correction
// factors_empty  128 correction  they have been read                           softmax
// output_ready   128 correction  O is rescaled, or the last tile's has left    MMA
// output_full    MMA's commit    the tile's final P V is done                  correction

#include "attention/prefill/producer.cuh"
#include "sm100/prefill/issuer.cuh"
#include "sm100/prefill/rows.cuh"

namespace fmha::prefill {

constexpr int kMmaWarp = kProducerWarps;
constexpr int kRowWarps = (kLayout.subtiles + 1) * kWarpgroupWarps;

extern "C" __global__ __launch_bounds__(kConfig.threads(),
                                        1) void sm100_prefill(const __grid_constant__ Params params) {
  const Shared shared;
  const int warp = warp_index();
  if (threadIdx.x == 0) {
#pragma unroll
    for (int subtile = 0; subtile < kLayout.subtiles; ++subtile) SubtilePath::init_barriers(shared, subtile);
    shared.init_barriers(/*kv_releases=*/1, /*q_releases=*/1, /*computing_warps=*/kRowWarps + 1);
  }
  __syncwarp();
  const TmemAddress tmem = allocate_tmem(shared.base + kConfig.tmem_slot_offset(), kTmemColumns);

  const int warpgroup = warp / kWarpgroupWarps;
  if (warpgroup < kLayout.subtiles) {
    setmaxnreg_inc<Config::kSoftmaxRegisters>();
    softmax_subtiles(params, shared, tmem.quarter_of(warp), warpgroup);
  } else if (warpgroup == kLayout.subtiles) {
    setmaxnreg_dec<Config::kCorrectionRegisters>();
    correct_subtiles(params, shared, tmem.quarter_of(warp));
  } else {
    setmaxnreg_dec<Config::kIssuerRegisters>();
    if (warp % kWarpgroupWarps == kMmaWarp)
      Issuer(shared, tmem).run();
    else
      produce(params, shared, warp % kWarpgroupWarps);
  }
  __syncwarp();
  free_tmem(tmem, kTmemColumns);
}

}  // namespace fmha::prefill
