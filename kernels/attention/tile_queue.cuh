#pragma once

#include "abi/tile_order.hpp"
#include "attention/ring.cuh"
#include "ptx/memory.cuh"

namespace fmha {

/// Carries tiles from the scheduler, one thread of the cluster's first block, to the warps of all its blocks.
template <int kSlots, int kCluster>
class TileQueue {
 public:
  FMHA_DEVICE TileQueue(SharedAddress slots, SharedAddress barriers) : slots_(slots), ring_(barriers) {}

  FMHA_DEVICE void init(int reading_warps_per_block) { ring_.init(kCluster * reading_warps_per_block); }

  FMHA_DEVICE void push(const Tile& tile) {
    const Words4 words{u32(tile.batch), u32(tile.head), u32(tile.position), u32(tile.key_blocks)};
    ring_.wait_empty();
    if constexpr (kCluster == 1) {
      store_shared(slot(), words);
      ring_.full().arrive();
    } else {
#pragma unroll
      for (int rank = 0; rank < kCluster; ++rank) {
        const RemoteMbarrier full(ring_.full(), rank);
        full.arrive_expecting(sizeof(Tile));
        store_async(in_block(slot(), rank), words, full);
      }
    }
    ring_.advance();
  }

  /// For a whole warp.
  FMHA_DEVICE Tile pop() {
    ring_.wait_full();
    const Words4 words = load_shared_words(slot());
    const Tile tile{uniform(words[0]), uniform(words[1]), uniform(words[2]), uniform(words[3])};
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
  FMHA_DEVICE SharedAddress slot() const { return slots_ + ring_.stage() * u32{sizeof(Tile)}; }

  SharedAddress slots_;
  Ring<kSlots> ring_;
};

}  // namespace fmha
