#pragma once

#include "abi/tile_order.hpp"
#include "attention/ring.cuh"
#include "ptx/memory.cuh"

namespace fmha {

/// Carries tiles from the scheduler, one thread of the cluster's first CTA, to the warps of all its CTAs.
/// Without `kRanges`, every tile is whole and starts at key 0.
template <int kSlots, int kCluster, bool kRanges>
class TileQueue {
 public:
  FMHA_DEVICE TileQueue(SharedAddress slots, SharedAddress barriers) : slots_(slots), ring_(barriers) {}

  FMHA_DEVICE void init(int reading_warps_per_cta) { ring_.init(kCluster * reading_warps_per_cta); }

  /// The same queue, so many tiles later.
  FMHA_DEVICE TileQueue after(u32 tiles) const {
    TileQueue later = *this;
    later.ring_ = ring_.after(tiles);
    return later;
  }

  FMHA_DEVICE void push(const Tile& tile) {
    const Words4 vectors[] = {{u32(tile.batch), u32(tile.head), u32(tile.position), u32(tile.kv_end)},
                              {u32(tile.kv_begin), u32(tile.split)}};
    ring_.wait_empty();
    if constexpr (kCluster == 1) {
#pragma unroll
      for (int i = 0; i < kVectors; ++i) store_shared(slot(i), vectors[i]);
      ring_.full().arrive();
    } else {
#pragma unroll
      for (int rank = 0; rank < kCluster; ++rank) {
        const RemoteMbarrier full(ring_.full(), rank);
        full.arrive_expecting(kVectors * sizeof(Words4));
#pragma unroll
        for (int i = 0; i < kVectors; ++i) store_async(in_cta(slot(i), rank), vectors[i], full);
      }
    }
    ring_.advance();
  }

  /// For a whole warp.
  FMHA_DEVICE Tile pop() {
    ring_.wait_full();
    const Words4 words = load_shared_words(slot(0));
    Tile tile{uniform(words[0]), uniform(words[1]), uniform(words[2]), uniform(words[3]), 0, -1};
    if constexpr (kRanges) {
      const Words4 more = load_shared_words(slot(1));
      tile.kv_begin = uniform(more[0]);
      tile.split = uniform(more[1]);
    }
    __syncwarp();
    if (lane_index() == 0) {
      if constexpr (kCluster == 1)
        ring_.empty().arrive();
      else
        RemoteMbarrier(ring_.empty(), 0).arrive();
    }
    ring_.advance();
    return tile;
  }

 private:
  static constexpr int kVectors = kRanges ? 2 : 1;

  FMHA_DEVICE SharedAddress slot(u32 vector) const {
    return slots_ + ring_.stage() * u32{sizeof(Tile)} + vector * u32{sizeof(Words4)};
  }

  SharedAddress slots_;
  Ring<kSlots> ring_;
};

}  // namespace fmha
