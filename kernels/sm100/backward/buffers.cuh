#pragma once

#include "ptx/cta_group.cuh"
#include "sm100/backward/common.cuh"

namespace fmha::backward {

using Pair = CtaGroup<Layout::kCtas>;
using Walk = KeysWalk<kSide>;

constexpr bool kHasDv = kLayout.has(Layout::kDv), kHasDk = kLayout.has(Layout::kDk);
constexpr int kWeighingWarps = 2 * kWarpgroupWarps;

// Tensor memory has two tiles, for S and dP, and then dV and dK. Without dK, S takes the two tiles in turn.
constexpr int kDpTile = 1;
constexpr int kDvColumn = 2 * kSide;
constexpr int kDkColumn = kDvColumn + (kHasDv ? kLayout.v().columns : 0);

/// The first kernel's shared memory.
struct Buffers {
  enum Signal {
    kComputed = 0,
    kFirstHalf = 2,
    kSecondHalf = 4,
    kSummed = 6,
    kDrained = 8,
    kLoaded = 10,
    kSignals = 12
  };
  static_assert(kSignals < Layout::kSignals);

  SharedAddress start = dynamic_shared_memory();

  FMHA_DEVICE SharedAddress own(bool of_v) const { return start + (of_v ? kLayout.own_k().bytes() : 0); }
  FMHA_DEVICE SharedAddress slot(int stage) const {
    return start + kLayout.slots_offset() + stage * kLayout.slot_bytes();
  }
  FMHA_DEVICE SharedAddress stats(int stage) const {
    return start + kLayout.stats_offset() + stage * Layout::kStatsBytes;
  }

  FMHA_DEVICE SharedAddress barriers(int stages) const {
    return start + kLayout.barriers_offset() + ring_barrier_bytes(stages);
  }
  FMHA_DEVICE auto own_ring(bool of_v) const { return Ring<1>(barriers(of_v)); }
  FMHA_DEVICE auto slot_ring() const { return Ring<kLayout.slots()>(barriers(2)); }
  FMHA_DEVICE auto stats_ring() const { return Ring<Layout::kStatsStages>(barriers(2 + kLayout.slots())); }
  /// There are two of each: for the tiles, for dV and dK, or for the loaders.
  FMHA_DEVICE Mbarrier signal(Signal which, int index) const {
    return {start + kLayout.signals_offset() + (which + index) * kMbarrierBytes};
  }
  FMHA_DEVICE SharedAddress tmem_slot() const { return signal(kSignals, 0).address; }
  FMHA_DEVICE TmemAddress tmem() const { return {u32(uniform(load_shared_word(tmem_slot())))}; }

  FMHA_DEVICE void init_barriers() const {
    slot_ring().init(1, Layout::kCtas);
    stats_ring().init(kWeighingWarps);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      own_ring(i).init(1, Layout::kCtas);
      signal(kComputed, i).init(1);
      signal(kFirstHalf, i).init(Layout::kCtas * kWeighingWarps);
      signal(kSecondHalf, i).init(Layout::kCtas * kWeighingWarps);
      signal(kSummed, i).init(1);
      signal(kDrained, i).init(Layout::kCtas * kWarpgroupWarps);
      signal(kLoaded, i).init(1);
    }
    fence_mbarrier_init();
  }
};

/// A whole warp has finished with some tensor memory, and has waited for its loads and stores.
FMHA_DEVICE void tell_leader(Mbarrier barrier) {
  tcgen05_fence_before_sync();
  __syncwarp();
  if (elect_one()) Pair::arrive_at_leader(barrier);
}

/// The tile that holds the S of a CTA's n-th step, and the parity of that use of it.
FMHA_DEVICE int s_tile(u32 step) { return kHasDk ? 0 : step % 2; }
FMHA_DEVICE u32 tile_parity(u32 step) { return kHasDk ? step % 2 : step / 2 % 2; }

struct Step {
  Walk walk;
  bool is_first;

  FMHA_DEVICE bool is_last() const { return walk.steps == 1; }
};

/// The order of the MMAs, which the loader follows too. While P or dS is computed, two other products run.
template <class Role>
FMHA_DEVICE void for_each_product(const Params& params, Role& role) {
  Step before{{params, {}, {}}, false};
  bool has_before = false;
  for_each_item<KeysItem>(params, [&](const Band& band, const auto& words, u64) {
#pragma unroll 1
    for (Step now{{params, band, words}, true}; now.walk.steps > 0; now.is_first = false, now.walk.next(params)) {
      if (kHasDv && kHasDk && has_before) role.template sum<false>(before);
      role.template pairs<false>(now);
      if (has_before) role.template sum<kHasDk>(before);
      if (kHasDk) role.template pairs<true>(now);
      before = now;
      has_before = true;
    }
  });
  if (kHasDv && has_before) role.template sum<false>(before);
  if (kHasDk && has_before) role.template sum<true>(before);
}

}  // namespace fmha::backward
