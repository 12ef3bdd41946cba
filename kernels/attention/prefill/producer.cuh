#pragma once

#include "attention/prefill/shared.cuh"
#include "ptx/tma.cuh"

namespace fmha::prefill {

FMHA_DEVICE Tile tile_at(const Params& params, int item) {
  const TileOrder::Place place = params.order.place_of(kLayout.cuts ? params.cuts.tile_of(item) : item);
  const int position = place.tile * kLayout.tile_positions();
  Tile tile{.batch = place.batch,
            .head = place.plane * kLayout.pack,
            .position = position,
            .block_end = key_blocks_before(params.shape, position + kLayout.tile_positions()),
            .block_begin = first_key_of(params.shape, position) / kLayout.tile_n,
            .part = kLayout.cuts ? params.cuts.part_of(item) : -1};
  if constexpr (kOperands.window) tile.block_begin = least(tile.block_begin, tile.block_end - 1);
  if (tile.is_part()) params.cuts.narrow(tile);
  return tile;
}

/// One thread of the cluster. It claims a tile only when the last is nearly loaded, so that a block that runs late
/// takes fewer.
FMHA_DEVICE void schedule_tiles(const Params& params, Shared shared) {
  Tiles tiles = shared.tiles();
  const int clusters = gridDim.x / kLayout.cluster;
  u32 parity = 0;
  for (int item = blockIdx.x / kLayout.cluster; item < params.cuts.items; parity ^= 1) {
    tiles.push(tile_at(params, item));
    shared.tile_wanted().wait(parity);
    item = clusters + draw_ticket(params.tile_counter, params.cuts.items - 1);
  }
  tiles.push({.batch = -1});
}

/// One warp. Each slab has a single Q buffer, which is free only just before it is needed again; so the next
/// Q goes into the L2 while the warp waits.
FMHA_DEVICE void load_queries(const Params& params, Shared shared) {
  constexpr Panels kQ = kLayout.q();
  Tiles tiles = shared.tiles();
  const bool issuer = elect_one();
  if (issuer) prefetch_tensor_map(params.q);

  for (u32 parity = 1;; parity ^= 1) {
    const Tile tile = tiles.pop();
    if (!tile.valid()) return;
    if (!issuer) continue;
    const auto corner = [&](int slab, int panel) {
      return BoxCorner{panel * Panels::kColumns, tile.head, slab_position(tile, slab), tile.batch};
    };
#pragma unroll 1
    for (int slab = 0; slab < kLayout.slabs; ++slab)
      for (int panel = 0; panel < kQ.count(); ++panel) tma_prefetch(params.q, corner(slab, panel));
#pragma unroll 1
    for (int slab = 0; slab < kLayout.slabs; ++slab) {
      const Ring<1> ring = shared.q_ring(slab);
      ring.empty().wait(parity);
      ring.full().arrive_expecting(kQ.bytes());
      for (int panel = 0; panel < kQ.count(); ++panel)
        tma_load(shared.q(slab) + panel * kQ.panel_bytes(), params.q, corner(slab, panel), ring.full());
    }
  }
}

/// Fills the ring's next stage from `corner`. In a cluster each block fetches its share of the rows, for all.
template <Panels kPanels>
FMHA_DEVICE void load_stage(KvRing& ring, SharedAddress stages, const TensorMap& map, const BoxCorner& corner) {
  const int first_row = block_rank() * (kPanels.rows / kLayout.cluster);
  const SharedAddress stage = stages + ring.stage() * kPanels.bytes() + first_row * Panels::kRowBytes;
  ring.wait_empty();
  ring.full().arrive_expecting(kPanels.bytes());
#pragma unroll
  for (int panel = 0; panel < kPanels.count(); ++panel) {
    const SharedAddress to = stage + panel * kPanels.panel_bytes();
    const BoxCorner at{corner[0] + panel * Panels::kColumns, corner[1] + first_row, corner[2], corner[3]};
    if constexpr (kLayout.cluster == 1)
      tma_load(to, map, at, ring.full());
    else
      tma_multicast(to, map, at, ring.full(), (1 << kLayout.cluster) - 1);
  }
  ring.advance();
}

/// One warp. Key blocks go from last to first, so that the masked ones come first.
FMHA_DEVICE void load_keys_and_values(const Params& params, Shared shared) {
  constexpr int kBlocksLeftAtClaim = 2;  // time enough for the scheduler's atomic
  Tiles tiles = shared.tiles();
  KvRing k_ring = shared.k_ring();
  KvRing v_ring = shared.v_ring();
  const bool issuer = elect_one();
  if (issuer) {
    prefetch_tensor_map(params.k);
    prefetch_tensor_map(params.v);
  }

  for (Tile tile = tiles.pop(); tile.valid(); tile = tiles.pop()) {
    if (!issuer) continue;
    const int kv_head = params.shape.group.quotient(tile.head);
    const int claim_at = tile.block_begin + least(tile.blocks(), kBlocksLeftAtClaim) - 1;
#pragma unroll 1
    for (int block = tile.block_end - 1; block >= tile.block_begin; --block) {
      if (block == claim_at && block_rank() == 0) shared.tile_wanted().arrive();
      const int key = block * kLayout.tile_n;
      const BoxCorner by_rows{0, key, kv_head, tile.batch};
      const BoxCorner by_columns{key, 0, kv_head, tile.batch};
      const BoxCorner by_strips{0, block * kLayout.v().rows, kv_head, tile.batch};
      load_stage<kLayout.k()>(k_ring, shared.k(), params.k, by_rows);
      load_stage<kLayout.v()>(v_ring, shared.v(), params.v,
                              kLayout.packed_v         ? by_strips
                              : kOperands.v_transposed ? by_columns
                                                       : by_rows);
    }
  }
}

enum ProducerWarp { kKvLoader, kQLoader, kScheduler, kProducerWarps };

FMHA_DEVICE void produce(const Params& params, Shared shared, int warp) {
  if (warp == kKvLoader)
    load_keys_and_values(params, shared);
  else if (warp == kQLoader)
    load_queries(params, shared);
  else if (warp == kScheduler && block_rank() == 0 && elect_one())
    schedule_tiles(params, shared);
}

}  // namespace fmha::prefill
