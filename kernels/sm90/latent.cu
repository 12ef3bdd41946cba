// sm90-latent: attention so wide that O takes half of the SM's registers: DeepSeek's MLA (576/512), and head dim 512
// with or without a window and top-k. V is a part of K or, at head dim 512, a tensor of its own.
//
// Warpgroup 0, the scorer, holds Q in registers and computes Q K and the softmax. Each of the other two, the summers,
// holds a half of O's columns, computes their P V, and then loads the next keys into that half of the stage. There are
// no registers left for a warpgroup that only loads.
//
// Barrier           Waits for                                                  Then
// full, each half   each warp of its summer, and the bytes that they load      Q K runs, or Q goes into registers
// probs             each warp of the scorer to store P and the factors, and    the summers run P V, under the next
//                   to issue the next Q K                                      softmax; or they write O
// empty, each half  each warp of its summer in the whole cluster; the second   the half is loaded again
//                   half holds P, and so waits for the first's summer too
// scorer (named)    each warp of the scorer to have read the stage             P or the rest of Q is stored or read
// With a V of its own, for each half:
// values empty      each warp of the scorers of the cluster to have read K     V is loaded in its place
// values full       each warp of its summer, and the bytes that they load      P V runs

#include "sm90/latent/scorer.cuh"
#include "sm90/latent/summer.cuh"

namespace fmha::latent {

constexpr int kRegistersAtLaunch = registers_at_launch(LatentConfig::kThreads);
constexpr int kScorerRegisters = 184, kSummerRegisters = 160;
static_assert(kScorerRegisters + kHalves * kSummerRegisters <= (1 + kHalves) * kRegistersAtLaunch,
              "setmaxnreg would wait for ever");

extern "C" __global__ __launch_bounds__(LatentConfig::kThreads,
                                        1) void sm90_latent(const __grid_constant__ Params params) {
  const Shared shared;
  const int warpgroup = warp_index() / kWarpgroupWarps, warp = warp_index() % kWarpgroupWarps;
  if (warp_index() == 0 && elect_one()) shared.init_barriers();
  __syncthreads();
  if constexpr (kConfig.cluster > 1) sync_cluster_relaxed();

  if (warpgroup == 0) {
    setmaxnreg_inc<kScorerRegisters>();
    Scorer(params, shared, warp).run();
  } else {
    setmaxnreg_dec<kSummerRegisters>();
    // With code of its own for each half, what follows from the half takes no registers.
    if (warpgroup == 1)
      Summer(params, shared, {0, warp}).run();
    else
      Summer(params, shared, {1, warp}).run();
  }
  // No CTA may leave while another can still arrive on its barriers.
  if constexpr (kConfig.cluster > 1) sync_cluster_relaxed();
}

}  // namespace fmha::latent
