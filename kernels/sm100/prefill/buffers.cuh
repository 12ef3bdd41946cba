#pragma once

#include "abi/sm100_prefill.hpp"
#include "attention/prefill/shared.cuh"
#include "ptx/cta_group.cuh"
#include "ptx/tcgen05_narrow.cuh"

namespace fmha::prefill {

using Config = Sm100PrefillConfig;

__device__ constexpr Config kConfig{.layout = kLayout,
                                    .q_buffers = FMHA_Q_BUFFERS,
                                    .staged_panels = FMHA_STAGED_PANELS,
                                    .late_keys = FMHA_LATE_KEYS,
                                    .poly_eighths = FMHA_POLY_EIGHTHS};
static_assert(kConfig.tmem_columns_used() <= kTmemColumns, "the slots and every O must fit tensor memory");
static_assert(kLayout.subtiles <= 2 && kLayout.filled_rows() == kUmmaRows && kLayout.tile_n == kUmmaKeys);
static_assert(kConfig.q_buffers >= kLayout.subtiles && kConfig.late_keys % kTmemChunkColumns == 0);

using Group = CtaGroup<kLayout.cluster>;
using QRing = Ring<kConfig.q_buffers>;

constexpr int kSlots = kConfig.slots();
constexpr int kEarlyKeys = kUmmaKeys - kConfig.late_keys;
constexpr int kKeysPerColumn = sizeof(u32) / bytes_of(kElement);  ///< of P

/// The CTA's shared memory, and its place in a pair.
struct Buffers {
  /// Lane 0's sum is the address itself. If ptxas saw that, it would work it out from a special register at each use,
  /// or spill it.
  SharedAddress base = uniform(dynamic_shared_memory() + lane_index_afresh());
  int rank = kLayout.cluster == 1 ? 0 : uniform(Group::rank());

  FMHA_DEVICE SharedAddress q(int buffer) const { return base + buffer * kLayout.q().bytes(); }
  FMHA_DEVICE SharedAddress k(int stage) const { return base + kConfig.k_offset() + stage * kConfig.k().bytes(); }
  FMHA_DEVICE SharedAddress v(int stage) const { return base + kConfig.v_offset() + stage * kConfig.v_bytes(); }
  FMHA_DEVICE SharedAddress staging(int warp) const { return base + kConfig.staging_offset(warp); }
  FMHA_DEVICE SharedAddress total(int subtile, int row) const {
    return base + kConfig.totals_offset(subtile) + row * Config::kTotalBytes;
  }

  FMHA_DEVICE SharedAddress tmem_slot() const { return base + kConfig.tmem_slot_offset(); }
  FMHA_DEVICE TmemAddress tmem() const { return {u32(uniform(load_shared_word(tmem_slot())))}; }

  FMHA_DEVICE QRing q_ring() const { return QRing(base + kConfig.q_barriers_offset()); }
  FMHA_DEVICE KvRing k_ring() const { return KvRing(base + kConfig.k_barriers_offset()); }
  FMHA_DEVICE KvRing v_ring() const { return KvRing(base + kConfig.v_barriers_offset()); }
  FMHA_DEVICE Tiles tiles() const { return {base + kConfig.tiles_offset(), base + kConfig.tile_barriers_offset()}; }

  /// For a whole warp, which then keeps nothing of the queue but a count.
  FMHA_DEVICE Tile pop_tile(u32 turn) const { return tiles().after(turn).pop(); }

  FMHA_DEVICE Mbarrier signal(Config::Signal first, int index = 0) const {
    return {base + kConfig.signal_offset(first + index)};
  }
  FMHA_DEVICE Mbarrier scores_full(int subtile, int slot) const {
    return signal(Config::kScoresFull, subtile * kSlots + slot);
  }

  /// For a whole warp.
  FMHA_DEVICE void init_barriers() const {
    static_assert(Config::kSignals <= kWarpThreads);
    const int lane = lane_index();
    const bool by_group = (lane >= Config::kProbsFull && lane < Config::kOutputFull) ||
                          (lane >= Config::kOutputEmpty && lane < Config::kTotalsFull);
    const bool by_warpgroup = lane >= Config::kTotalsFull && lane < Config::kTileWanted;
    if (lane < Config::kSignals)
      signal(Config::kScoresFull, lane)
          .init(by_group       ? kLayout.cluster * kWarpgroupWarps
                : by_warpgroup ? kWarpgroupWarps
                               : 1);
    if (elect_one()) {
      q_ring().init(1);
      k_ring().init(1);
      v_ring().init(1);
      tiles().init(kConfig.threads() / kWarpThreads);
    }
    fence_mbarrier_init();
  }
};

/// A mirrored tile takes its Q subtiles from last to first too.
constexpr bool kIsMirrored = kLastKeysGoFirst;

/// A Q subtile's place among those of the cluster. The CTAs of a pair hold neighbouring rows in each step.
FMHA_DEVICE int place_in_cluster(int subtile, int rank) {
  return (kIsMirrored ? kLayout.subtiles - 1 - subtile : subtile) * kLayout.cluster + rank;
}

FMHA_DEVICE QSubtile subtile_of(const Tile& tile, int subtile, int rank) {
  return {tile.batch, tile.head, tile.position + place_in_cluster(subtile, rank) * kLayout.subtile_positions()};
}

/// The TileList's entry for the KV tile that a tile takes in this turn, from `kv_begin` to `kv_end`.
class KvEntry {
 public:
  FMHA_DEVICE KvEntry(const Params& params, const Tile& tile, int turn)
      : word_(kIsMirrored ? tile.kv_begin + tile.kv_end - 1 - turn : turn) {
    if constexpr (kHasPairMask)
      word_ = listed_word(params, tile.batch, tile.head, tile.position, TileList::kEntries + word_);
  }

  FMHA_DEVICE int first_key() const { return (kHasPairMask ? TileList::kv_tile_of(word_) : word_) * kUmmaKeys; }
  FMHA_DEVICE bool has_hidden_pair(int subtile, int rank) const {
    return kHasPairMask && (word_ >> place_in_cluster(subtile, rank) & 1);
  }

 private:
  int word_;  ///< without a pair mask, just the KV tile
};

/// The parity that a role waits for next, for each of several barriers.
class Phases {
 public:
  FMHA_DEVICE u32 of(int index) const { return bits_ >> index & 1; }
  FMHA_DEVICE void flip(int index) { bits_ ^= 1 << index; }
  FMHA_DEVICE u32 next(int index) {
    flip(index);
    return of(index) ^ 1;
  }

 private:
  u32 bits_ = 0;
};

/// 8 or 16 columns of each thread's row, once they have arrived.
template <int kColumns>
FMHA_DEVICE Registers<float, kColumns> load_columns(TmemAddress from) {
  Registers<float, kColumns> values;
  tmem_load(values, from);
  tmem_wait_loads();
  pin(values);
  return values;
}

/// A whole warp, which has waited for its loads and stores, hands tensor memory to the MMA warp.
FMHA_DEVICE void hand_to_issuer(Mbarrier barrier) {
  tcgen05_fence_before_sync();
  __syncwarp();
  if (elect_one()) Group::arrive_at_leader(barrier);
}

/// One arrival for a whole warp.
FMHA_DEVICE void arrive_as_warp(Mbarrier barrier) {
  __syncwarp();
  if (elect_one()) barrier.arrive();
}

/// Where one row leaves its result for a split.
struct PartialRow {
  u64 first_vector;

  FMHA_DEVICE PartialRow(const Params& params, int split, int cluster_warp, int row_in_warp)
      : first_vector(params.partials + i64{split * kConfig.cluster_warps() + cluster_warp} * kConfig.partial_bytes() +
                     row_in_warp * sizeof(Floats4)) {}

  FMHA_DEVICE u64 address_of(int vector) const { return first_vector + vector * u64{kWarpThreads * sizeof(Floats4)}; }
};

}  // namespace fmha::prefill
