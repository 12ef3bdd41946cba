// sm90-backward: a persistent, warp-specialised backward pass on TMA and wgmma, up to head dim 128.
//
// A CTA draws an item, which is 128 keys of one KV head, and walks the Q tiles that see them. Two consumer warpgroups
// take 64 keys each (backward/consumer.cuh). The first warpgroup has four single threads: the loader, an adder for each
// consumer's part of dQ, and the watcher of their turns (backward/dq_sums.cuh).
//
// Barrier           Filled by                    Released by               When
// items             the loader                   consumer warps, watcher   it needs the item no more
// kv                the loader                   each consumer warp        the item's last dQ has finished
// q                 the loader                   each consumer warp        the step's dK has finished
// ds                each consumer warp           each consumer warp        the dQ that reads it has finished
// sum, each         each warp of that consumer   its adder                 the part has left shared memory
// sum_loaded, each  its adder, by TMA                                      the earlier tiles' sum is there
// turn, each        the watcher                  that adder                it has seen it

#include "ptx/dependent_launch.cuh"
#include "sm90/backward/consumer.cuh"
#include "sm90/backward/loader.cuh"

namespace fmha::backward {

constexpr int kProducerRegisters = 24;
constexpr int kConsumerRegisters = (3 * registers_at_launch(Layout::kThreads) - kProducerRegisters) / 2;
/// Where the consumers share dQ by its columns, the second may have few.
constexpr int kSecondDqColumns = kLayout.is_narrow() ? kPart : max(align_up(used_columns(kPart), 16), 32);

extern "C" __global__ __launch_bounds__(Layout::kThreads, 1) void sm90_backward(const __grid_constant__ Params params) {
  const Shared shared;
  if (warp_index() == 0 && elect_one()) {
    prefetch_tensor_maps(params);
    shared.init_barriers();
  }
  __syncthreads();
  if constexpr (kHasDqPass) launch_dependents();
  // The loader goes ahead. That is safe while the call's first launch is an ordinary one, so the call before has ended.
  if (warp_index() > 0) wait_for_earlier_launch();

  if (warp_index() < kWarpgroupWarps) {
    setmaxnreg_dec<kProducerRegisters>();
    const int warp = warp_index_afresh();
    if (!elect_one()) return;
    if (warp == 0)
      load_items(params, shared);
    else if (warp == 1)
      watch_turns(params, shared);
    else
      add_parts(params, shared, warp - 2);
  } else {
    setmaxnreg_inc<kConsumerRegisters>();
    const int warp = warp_index_afresh();
    const int consumer = warp / kWarpgroupWarps - 1;
    if (kSecondDqColumns < kPart && consumer == 1)
      Consumer<kSecondDqColumns>(params, shared, consumer, warp % kWarpgroupWarps).run();
    else
      Consumer<kPart>(params, shared, consumer, warp % kWarpgroupWarps).run();
  }
}

}  // namespace fmha::backward
