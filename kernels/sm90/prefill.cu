// sm90-prefill: persistent, warp-specialised attention on TMA and wgmma.
//
// Warpgroup 0 produces: one warp loads K and V, one loads Q, and one thread schedules tiles. In fp8, the last warp
// may pack V. Each other warpgroup is a consumer, which takes 64 query rows (a Q subtile) of every tile.
// prefill/consumer.cuh has its loop and a timeline.
//
// Barrier      Filled by                       Released by                     When
// tiles        the scheduler, for the cluster  each loader and consumer warp   it has read the tile
// q, each      the Q loader                    each warp of that consumer      its last Q K has finished
// k            the KV loaders of the cluster   each consumer warp of them all  Q K has finished
// v            the KV loaders of the cluster   each consumer warp of them all  P V has finished
// loaded v     the KV loader                   the packer, which then fills v  it has packed the stage
// tile_wanted  the first CTA's KV loader                                       its tile is nearly loaded
// turn, each   the consumer before (named)                                     it has issued its MMAs, if `turns`

#include "attention/prefill/producer.cuh"
#include "ptx/dependent_launch.cuh"
#include "sm90/prefill/consumer.cuh"
#include "sm90/prefill/value_packer.cuh"

namespace fmha::prefill {

constexpr int kRegistersAtLaunch = registers_at_launch(kConfig.threads());
constexpr bool kMovesRegisters = kConfig.consumer_registers() > kRegistersAtLaunch;
static_assert(kConfig.producer_registers() + kLayout.subtiles * kConfig.consumer_registers() <=
                  (1 + kLayout.subtiles) * kRegistersAtLaunch,
              "setmaxnreg would wait for ever");

extern "C" __global__ __launch_bounds__(kConfig.threads(),
                                        1) void sm90_prefill(const __grid_constant__ Params params,
                                                             const __grid_constant__ TensorMap o_map) {
  const Shared shared;
  const int warp = warp_index();
  constexpr int kConsumerWarps = kLayout.subtiles * kWarpgroupWarps;
  if (warp == 0 && elect_one()) shared.init_barriers(kConsumerWarps, kWarpgroupWarps, kConsumerWarps);
  if constexpr (kConfig.merges_apart) launch_dependents();
  __syncthreads();
  if constexpr (kLayout.cluster > 1) sync_cluster_relaxed();

  if (warp < kWarpgroupWarps) {
    if constexpr (kMovesRegisters) setmaxnreg_dec<kConfig.producer_registers()>();
    if (kLayout.has_packer && warp == kProducerWarps)
      ValuePacker(shared).run();
    else
      produce(params, shared, warp);
  } else {
    if constexpr (kMovesRegisters) setmaxnreg_inc<kConfig.consumer_registers()>();
    Consumer(params, o_map, shared, warp / kWarpgroupWarps - 1, warp % kWarpgroupWarps).run();
  }
  // No CTA may leave while another can still arrive on its barriers.
  if constexpr (kLayout.cluster > 1) sync_cluster_relaxed();
}

}  // namespace fmha::prefill
