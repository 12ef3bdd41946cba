#pragma once

#include "abi/sm90_backward.hpp"
#include "attention/ring.cuh"
#include "sm90/backward/pairs.cuh"

namespace fmha::backward {

using Params = Sm90BackwardParams;
using Layout = Sm90BackwardLayout;
__device__ constexpr Layout kLayout{kOperands.hd, kOperands.hdv};
constexpr int kQueries = kLayout.queries();
constexpr int kConsumerWarps = Layout::kConsumers * kWarpgroupWarps;
constexpr bool kIsDeterministic = FMHA_DETERMINISTIC;
constexpr bool kWalksHeadByHead = FMHA_HEAD_BY_HEAD;  ///< and not all of a group's heads at each Q tile
constexpr bool kHasDqPass = FMHA_DQ_PASS;  ///< the launch before clears the sums, and the one after writes dQ
/// An item has this share of a GQA group. `group` and `batch_kv_head` then count such shares.
constexpr u32 kGroupSplits = FMHA_GROUP_SPLITS;
constexpr int kNoItem = -1;  ///< as `batch_kv_head`

/// One Q tile of one head, against an item's keys.
struct Step {
  enum Flag : u32 {
    kMasked = 1,  ///< shifted left by the consumer
    kFirst = 4,   ///< no earlier KV tile adds to this tile's dQ
    kLast = 8,    ///< nor any later one
    kPadded = 16,
  };

  u32 query_and_flags;
  i32 batch_head;

  FMHA_DEVICE int query() const { return query_and_flags / kPart * kPart; }
  FMHA_DEVICE bool is(u32 flags) const { return (query_and_flags & flags) == flags; }
};

/// Without a pair mask: how many KV tiles add to the dQ of this Q tile before the item's.
FMHA_DEVICE i32 turn_in_range(const BackwardItem& item, i32 query) {
  return u32(item.key) / Layout::kKeys - u32(item.band.key_begin(query)) / Layout::kKeys;
}

FMHA_DEVICE int kv_head_of(const Params& params, const BackwardItem& item) {
  return u32(params.kv_heads.remainder(item.batch_kv_head)) / kGroupSplits;
}

/// Under a pair mask, the Q tiles that an item would complete are no range.
constexpr bool kDefers = kLayout.is_narrow() && !kHasPairMask && !kHasDqPass;

class Shared {
 public:
  FMHA_DEVICE SharedAddress k() const { return start_ + kLayout.k_offset(); }
  FMHA_DEVICE SharedAddress v() const { return start_ + kLayout.v_offset(); }
  FMHA_DEVICE SharedAddress q(int stage) const { return start_ + kLayout.q_offset() + stage * kLayout.q().bytes(); }
  FMHA_DEVICE SharedAddress d_o(int stage) const {
    return start_ + kLayout.do_offset() + stage * kLayout.d_o().bytes();
  }
  FMHA_DEVICE SharedAddress stats(int stage) const {
    return start_ + kLayout.stats_offset() + stage * kLayout.stats_bytes();
  }
  FMHA_DEVICE SharedAddress step(int stage) const {
    return start_ + kLayout.steps_offset() + stage * Layout::kStepBytes;
  }
  FMHA_DEVICE SharedAddress turn(int consumer, int stage) const {
    return start_ + kLayout.turns_offset() + (stage * Layout::kConsumers + consumer) * Layout::kStepBytes;
  }
  FMHA_DEVICE SharedAddress ds(int stage) const { return start_ + kLayout.ds_offset() + stage * kLayout.ds().bytes(); }
  FMHA_DEVICE SharedAddress sums(int consumer) const {
    return start_ + kLayout.sums_offset() + consumer * Layout::kSumBytes;
  }
  FMHA_DEVICE SharedAddress item(int stage) const {
    return start_ + kLayout.items_offset() + stage * sizeof(Sm90BackwardItem);
  }

  FMHA_DEVICE BackwardItem read_item(int stage) const { return read_tile(item(stage)); }
  FMHA_DEVICE BackwardItem read_deferred(int stage) const {
    return read_tile(item(stage) + sizeof(BackwardItem) + sizeof(Words4));
  }
  /// And `defers`, in the last word.
  FMHA_DEVICE Words4 read_split(int stage) const { return load_shared_words(item(stage) + sizeof(BackwardItem)); }
  FMHA_DEVICE StepRow<kQueries, Layout::kKeys> row(const Params& params, int stage) const {
    return {params.pairs, kHasPairMask ? load_shared_word(item(stage) + sizeof(BackwardItem) + sizeof(Split)) : 0};
  }
  /// How many KV tiles add to the dQ of this Q tile before the item in this stage.
  FMHA_DEVICE i32 turn_of(const Params& params, int stage, const BackwardItem& tile, int query) const {
    return kHasPairMask ? row(params, stage).turn(query) : turn_in_range(tile, query);
  }
  /// Whether that item writes the dQ.
  FMHA_DEVICE bool completes(const Params& params, int stage, const BackwardItem& tile, int query) const {
    if constexpr (kHasDqPass) return false;
    if constexpr (kHasPairMask) return row(params, stage).is(query, StepCell::kLastTurn);
    return tile.band.key_end(min(query + kQueries, tile.band.queries) - 1) <= tile.key + Layout::kKeys &&
           !(kDefers && read_split(stage)[3]);
  }

  FMHA_DEVICE auto item_ring() const { return Ring<Layout::kItemStages>(after(0)); }
  FMHA_DEVICE auto kv_ring() const { return Ring<1>(after(Layout::kItemStages)); }
  FMHA_DEVICE auto q_ring() const { return Ring<Layout::kStages>(after(Layout::kItemStages + 1)); }
  FMHA_DEVICE auto ds_ring() const { return Ring<Layout::kDsStages>(after(Layout::kItemStages + 1 + Layout::kStages)); }
  FMHA_DEVICE auto sum_ring(int consumer) const { return Ring<1>(after(kCommonStages + consumer)); }
  FMHA_DEVICE auto turn_ring(int consumer) const {
    return Ring<Layout::kTurnStages>(after(kCommonStages + Layout::kConsumers + consumer * Layout::kTurnStages));
  }
  FMHA_DEVICE Mbarrier sum_loaded(int consumer) const {
    return {after(kCommonStages + Layout::kConsumers * (1 + Layout::kTurnStages)) + consumer * kMbarrierBytes};
  }

  FMHA_DEVICE void init_barriers() const {
    item_ring().init(kConsumerWarps + 1);
    kv_ring().init(kConsumerWarps);
    q_ring().init(kConsumerWarps);
    ds_ring().init(kConsumerWarps, kConsumerWarps);
#pragma unroll
    for (int consumer = 0; consumer < Layout::kConsumers; ++consumer) {
      sum_ring(consumer).init(1, kWarpgroupWarps);
      turn_ring(consumer).init(1);
      sum_loaded(consumer).init(1);
    }
    fence_mbarrier_init();
  }

 private:
  static constexpr int kCommonStages = Layout::kItemStages + 1 + Layout::kStages + Layout::kDsStages;

  FMHA_DEVICE static BackwardItem read_tile(SharedAddress from) {
    const Words4 rest = load_shared_words(from + sizeof(Band));
    return {band_of(load_shared_words(from)), i32(rest[0]), i32(rest[1]), i32(rest[2]), i32(rest[3])};
  }

  FMHA_DEVICE SharedAddress after(int stages) const {
    return start_ + kLayout.barriers_offset() + ring_barrier_bytes(stages);
  }

  SharedAddress start_ = dynamic_shared_memory();
};

/// Calls `visit(item, query, batch_head)` for each step of the item in this stage. All KV tiles of a head go from its
/// last Q tile to its first, so each can follow the one before it closely. Under a causal mask, the one that must wait
/// is then the shorter. The item is read anew each time, as the threads that call this have few registers.
template <class Visit>
FMHA_DEVICE void for_each_step(const Params& params, Shared shared, int stage, Visit visit) {
  int query = shared.read_item(stage).q_end - kQueries, member = 0;
#pragma unroll 1
  for (;;) {
    const BackwardItem item = shared.read_item(stage);
    if (query < item.q_begin) return;
    visit(item, query, item.batch_kv_head * params.common.group + member);
    if constexpr (kWalksHeadByHead) {
      query -= kQueries;
      if (query < shared.read_item(stage).q_begin && ++member < params.common.group)
        query = shared.read_item(stage).q_end - kQueries;
    } else if (++member >= params.common.group) {
      member = 0;
      query = kHasPairMask ? shared.row(params, stage).previous(query) : query - kQueries;
    }
  }
}

}  // namespace fmha::backward
