#pragma once

#include "abi/sm90_prefill.hpp"
#include "attention/tile_queue.cuh"

namespace fmha::prefill {

using Config = Sm90PrefillConfig;
using Params = Sm90PrefillParams;

constexpr Config kConfig{.element = Element::FMHA_ELEMENT,
                         .hd = FMHA_HD,
                         .hdv = FMHA_HDV,
                         .v_transposed = FMHA_V_TRANSPOSED,
                         .consumers = FMHA_CONSUMERS,
                         .tile_n = FMHA_TILE_N,
                         .stages = FMHA_STAGES,
                         .cluster = FMHA_CLUSTER,
                         .pack = FMHA_PACK,
                         .q_steps = FMHA_Q_STEPS,
                         .poly_eighths = FMHA_POLY_EIGHTHS};

using KvRing = Ring<kConfig.stages>;
using Tiles = TileQueue<Config::kTileSlots, kConfig.cluster>;

/// The block's shared memory.
struct Shared {
  SharedAddress base = dynamic_shared_memory();

  FMHA_DEVICE SharedAddress q(int consumer) const { return base + kConfig.q_offset(consumer); }
  FMHA_DEVICE SharedAddress k() const { return base + kConfig.k_offset(); }
  FMHA_DEVICE SharedAddress v() const { return base + kConfig.v_offset(); }

  FMHA_DEVICE Ring<1> q_ring(int consumer) const { return Ring<1>(base + kConfig.q_barriers_offset(consumer)); }
  FMHA_DEVICE KvRing k_ring() const { return KvRing(base + kConfig.k_barriers_offset()); }
  FMHA_DEVICE KvRing v_ring() const { return KvRing(base + kConfig.v_barriers_offset()); }
  FMHA_DEVICE Tiles tiles() const { return {base + kConfig.tiles_offset(), base + kConfig.tile_barriers_offset()}; }
  FMHA_DEVICE Mbarrier tile_wanted() const { return {base + kConfig.wanted_barrier_offset()}; }

  FMHA_DEVICE void init_barriers() const {
    constexpr int kConsumerWarps = kConfig.consumers * kWarpgroupWarps;
    constexpr int kLoaderWarps = 2;
    k_ring().init(kConfig.cluster * kConsumerWarps);
    v_ring().init(kConfig.cluster * kConsumerWarps);
#pragma unroll
    for (int consumer = 0; consumer < kConfig.consumers; ++consumer) q_ring(consumer).init(kWarpgroupWarps);
    tiles().init(kConsumerWarps + kLoaderWarps);
    tile_wanted().init(1);
    fence_mbarrier_init();
  }
};

FMHA_DEVICE int block_rank() { return kConfig.cluster == 1 ? 0 : cluster_rank(); }

/// The first position of a consumer's slab. Slabs are dealt to the blocks in turn, to even out a causal mask's work.
FMHA_DEVICE int slab_position(const Tile& tile, int consumer) {
  return tile.position + (consumer * kConfig.cluster + block_rank()) * kConfig.slab_positions();
}

/// The key blocks that the queries before `position_end` need. Rows that see no key still get one, fully masked.
FMHA_DEVICE int key_blocks_before(const AttentionShape& shape, int position_end) {
  return divide_up(greatest(shape.key_end(position_end - 1), 1), kConfig.tile_n);
}

}  // namespace fmha::prefill
