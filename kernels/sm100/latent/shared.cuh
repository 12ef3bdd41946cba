#pragma once

#include "abi/sm100_latent.hpp"
#include "attention/ring.cuh"
#include "attention/topk_keys.cuh"
#include "attention/work_items.cuh"
#include "sm100/handover.cuh"

namespace fmha::sm100::latent {

using Config = Sm100LatentConfig;
using Params = Sm100LatentParams;

__device__ constexpr Config kConfig{.operands = kOperands, .stages = FMHA_STAGES};
constexpr int kSide = Config::kSide;
constexpr Element kMmaElement = kOperands.widened();

static_assert(kConfig.scores_column(kConfig.stages) <= kTmemColumns, "O and each stage's S must fit tensor memory");

using StageRing = Ring<kConfig.stages>;

/// The CTA's shared memory.
struct Shared {
  SharedAddress base = dynamic_shared_memory();

  FMHA_DEVICE SharedAddress queries() const { return base; }
  FMHA_DEVICE SharedAddress keys(const StageRing& ring) const { return base + kConfig.stage_offset(ring.stage()); }
  FMHA_DEVICE SharedAddress values(const StageRing& ring) const { return keys(ring) + kConfig.v_offset(); }
  FMHA_DEVICE SharedAddress probs() const { return base + kConfig.p_offset(); }

  FMHA_DEVICE Ring<1> q_ring() const { return Ring<1>(base + kConfig.q_barriers_offset()); }
  FMHA_DEVICE StageRing stage_ring() const { return StageRing(base + kConfig.stage_barriers_offset()); }
  /// Only its "full" barriers are used.
  FMHA_DEVICE StageRing scores_ring() const { return StageRing(base + kConfig.scores_barriers_offset()); }
  FMHA_DEVICE Handover probs_full() const { return Handover(base + kConfig.signal_offset(Config::kProbsFull)); }
  FMHA_DEVICE Handover output_full() const { return Handover(base + kConfig.signal_offset(Config::kOutputFull)); }

  FMHA_DEVICE void init_barriers() const {
    q_ring().init(1, Config::kLoaderWarps);
    stage_ring().init(1, Config::kLoaderWarps * (kOperands.shared_kv ? 1 : 2));
    scores_ring().init(1);
    probs_full().barrier().init(kWarpgroupThreads);
    output_full().barrier().init(1);
    fence_mbarrier_init();
  }
};

/// A WorkItem.
struct Item {
  ItemCursor::KvTiles kv_tiles;
  PackedRows rows;
  ItemCursor::Keys keys;

  FMHA_DEVICE bool is_topk(int kv_tile) const { return kOperands.topk && kv_tile >= kv_tiles.of_range; }
  FMHA_DEVICE int first_slot(int kv_tile) const { return (kv_tile - kv_tiles.of_range) * kSide; }
  FMHA_DEVICE bool is_extra(const Params& params, int kv_tile) const {
    return kOperands.has_extra_cache() && first_slot(kv_tile) >= params.topk.length;
  }
  /// For a KV tile of the range.
  FMHA_DEVICE int first_key(int kv_tile) const { return keys.first + kv_tile * kSide; }

  /// The key in one of a KV tile's 64 places, or kNoKey. A key of the second cache is an index in all of that.
  FMHA_DEVICE int key_in(const Params& params, int kv_tile, int place) const {
    if (!is_topk(kv_tile)) return first_key(kv_tile) + place < keys.end ? first_key(kv_tile) + place : kNoKey;
    const int slot = first_slot(kv_tile) + place, position = rows.position_of(params.shape, 0);
    if (is_extra(params, kv_tile))
      return ExtraKeys(params.packed, rows.batch, position).key_in(slot - first_extra_slot(params.topk, kSide));
    const TopkKeys indices(params.topk, params.shape, rows.batch, position);
    return slot < params.topk.length ? indices.key_in(slot) : kNoKey;
  }
};

/// For a whole warp. Every role walks the same items.
template <class Body>
FMHA_DEVICE void for_each_item(const Params& params, Body body) {
  for (ItemCursor cursor(params.work.items, blockIdx.x);; cursor.advance(gridDim.x)) {
    const Item item{cursor.kv_tiles(), cursor.rows(), cursor.keys()};
    if (item.kv_tiles.end == 0) return;
    body(item);
    __syncwarp();
  }
}

}  // namespace fmha::sm100::latent
