#pragma once

#include "attention/prefill/kv_loader.cuh"

namespace fmha::prefill {

FMHA_DEVICE TileOrder::Place place_of_tile(const Params& params, int index) {
  if constexpr (!kOperands.ragged) return params.order.place_of(index);
  const Words4 words = load_constant_words(params.places + u64(index) * sizeof(TileOrder::Place));
  return {.batch = i32(words[0]), .plane = i32(words[1]), .tile = i32(words[2])};
}

FMHA_DEVICE Tile tile_at(const Params& params, int item) {
  const TileOrder::Place place = place_of_tile(params, kLayout.cuts ? params.cuts.tile_of(item) : item);
  const AttentionShape shape = shape_of(params, place.batch);
  const int position = place.tile * kLayout.tile_positions();
  Tile tile{.batch = place.batch,
            .head = place.plane * kLayout.pack,
            .position = position,
            .block_end = key_blocks_before(shape, position + kLayout.tile_positions()),
            .block_begin = first_key_of(shape, position) / kLayout.tile_n,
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

enum ProducerWarp { kKvLoader, kQLoader, kScheduler, kProducerWarps };

FMHA_DEVICE void produce(const Params& params, Shared shared, int warp) {
  if (warp == kKvLoader)
    KvLoader(params, shared).run();
  else if (warp == kQLoader)
    load_queries(params, shared);
  else if (warp == kScheduler && block_rank() == 0 && elect_one())
    schedule_tiles(params, shared);
}

}  // namespace fmha::prefill
