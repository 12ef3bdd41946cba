#pragma once

#include "abi/sm100_decode.hpp"
#include "attention/operands.cuh"
#include "attention/ring.cuh"
#include "attention/scales.cuh"
#include "ptx/reduce.cuh"
#include "ptx/tcgen05_narrow.cuh"

namespace fmha::sm100::decode {

using Config = Sm100DecodeConfig;
using Params = Sm100DecodeParams;

__device__ constexpr Config kConfig{.operands = kOperands,
                                    .tile_heads = FMHA_TILE_HEADS,
                                    .tile_m = FMHA_TILE_M,
                                    .tile_n = FMHA_TILE_N,
                                    .stages = FMHA_STAGES,
                                    .buffers = FMHA_BUFFERS,
                                    .cluster = FMHA_CLUSTER,
                                    .box_rows = FMHA_BOX_ROWS,
                                    .has_storer = FMHA_HAS_STORER};
constexpr int kBoxRows = kConfig.box_rows;
// A short launch spends most of its time on fetching code, so what a plan does not need is left out.
constexpr bool kHasOneTile = FMHA_ONE_TILE;  ///< in each CTA
constexpr bool kHasOneItem = kHasOneTile || kConfig.cluster > 1;
constexpr bool kMergesClusters = FMHA_MERGES_CLUSTERS;
constexpr int kSoftmaxThreads = kConfig.softmax_groups() * kWarpgroupThreads;
constexpr int kTmemWarp = kSoftmaxThreads / kWarpThreads - 1;  ///< the least busy in a merge
constexpr int kStageReaders = kConfig.widens() ? kWarpgroupWarps : 1;
/// Q is converted to the type that K is widened to.
constexpr bool kScalesQueries = kConfig.scores_element() != kElement;
constexpr int kScaleOfConversion = kScaleOfV + 1;

enum NamedBarrier : int { kStartBarrier = 1, kLoadersBarrier, kSoftmaxBarrier, kFirstGroupBarrier };

using StageRing = Ring<kConfig.stages>;
template <bool kOfValues>
using SlotRing = Ring<kConfig.slots(kOfValues)>;

/// A KV tile's place in the signals, each of which is a pair of barriers.
struct Turn {
  u32 buffer = 0;
  u32 parity = 0;

  FMHA_DEVICE void advance() {
    parity ^= buffer;
    buffer ^= 1;
  }
  /// One or two turns ago. Those before the first have always ended.
  FMHA_DEVICE Turn before(int turns) const {
    return turns == 2 ? Turn{buffer, parity ^ 1} : Turn{buffer ^ 1, parity ^ buffer ^ 1};
  }
  FMHA_DEVICE Mbarrier barrier(SharedAddress pair) const { return {pair + buffer * kMbarrierBytes}; }
  FMHA_DEVICE void wait(SharedAddress pair) const { barrier(pair).wait(parity); }
};

template <bool kOfValues>
__device__ constexpr StoredTile kStored = kOfValues ? kConfig.v() : kConfig.k();

/// The CTA's shared memory.
struct Shared {
  /// ptxas would otherwise read it from a special register again in every loop.
  SharedAddress base = kHasOneTile ? dynamic_shared_memory() : uniform(dynamic_shared_memory());

  FMHA_DEVICE SharedAddress stage(bool of_values, int index) const {
    return base + (of_values ? kConfig.v_offset(index) : kConfig.k_offset(index));
  }
  FMHA_DEVICE SharedAddress queries(const Ring<kConfig.buffers>& ring) const {
    return base + kConfig.q_offset(ring.stage());
  }
  FMHA_DEVICE SharedAddress probs(Turn turn) const {
    return base + kConfig.p_offset(kConfig.buffers > 1 ? turn.buffer : 0);
  }

  FMHA_DEVICE SharedAddress query_scales(u32 item) const {
    return base + kConfig.query_scales_offset() + item % Config::kQueryScales * u32{sizeof(Floats4)};
  }
  FMHA_DEVICE SharedAddress tmem_slot() const { return base + kConfig.tmem_slot_offset(); }

  FMHA_DEVICE StageRing stage_ring(bool of_values) const {
    return StageRing(base + kConfig.stage_barriers_offset(of_values));
  }
  template <bool kOfValues>
  FMHA_DEVICE auto slot_ring() const {
    return SlotRing<kOfValues>(base + kConfig.slot_barriers_offset(kOfValues));
  }
  FMHA_DEVICE auto q_ring() const { return Ring<kConfig.buffers>(base + kConfig.q_barriers_offset()); }
  FMHA_DEVICE SharedAddress scores_full() const { return base + kConfig.signal_offset(Config::kScoresFull); }
  FMHA_DEVICE SharedAddress probs_full() const { return base + kConfig.signal_offset(Config::kProbsFull); }
  FMHA_DEVICE SharedAddress output_full() const { return base + kConfig.signal_offset(Config::kOutputFull); }
  FMHA_DEVICE Mbarrier inbox_barrier() const { return {base + kConfig.inbox_barrier_offset()}; }

  FMHA_DEVICE Ring<1> staging_ring() const { return Ring<1>(base + kConfig.staging_barriers_offset()); }
  FMHA_DEVICE SharedAddress staged_row(int row, bool is_split) const {
    return base + kConfig.staging_offset() + row * kConfig.staged_row_bytes(is_split);
  }
  FMHA_DEVICE SharedAddress staged_log_sum(int row) const {
    return base + kConfig.staged_log_sums_offset() + row * u32{sizeof(float)};
  }
  FMHA_DEVICE SharedAddress merge(int index) const { return base + kConfig.merge_offset(index); }
  FMHA_DEVICE SharedAddress merge_count() const { return merge(2); }
  FMHA_DEVICE Mbarrier merges_barrier() const { return {base + kConfig.merges_barrier_offset()}; }

  /// Those that are no loader's.
  FMHA_DEVICE void init_inner_barriers() const {
#pragma unroll
    for (Turn turn; turn.buffer < (kHasOneTile ? 1 : 2); ++turn.buffer) {
      turn.barrier(scores_full()).init(1);
      turn.barrier(probs_full()).init(kSoftmaxThreads / kWarpThreads);
      turn.barrier(output_full()).init(1);
    }
    if constexpr (kConfig.widens()) {
      slot_ring<false>().init(1, kWarpgroupWarps);
      slot_ring<true>().init(1, kWarpgroupWarps);
    }
    if constexpr (kConfig.cluster > 1) inbox_barrier().init(1);
    if constexpr (kConfig.has_storer) {
      staging_ring().init(1, kSoftmaxThreads / kWarpThreads);
      merges_barrier().init(1);
    }
    fence_mbarrier_init();
  }
};

/// The vote tells ptxas that all lanes agree. It would otherwise take the whole role for divergent.
FMHA_DEVICE bool any_in_barrier(int barrier, int threads, bool condition) {
  return any_lane(named_barrier_any(barrier, threads, condition));
}

}  // namespace fmha::sm100::decode
