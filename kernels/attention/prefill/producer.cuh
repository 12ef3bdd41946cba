#pragma once

#include "attention/prefill/kv_loader.cuh"

namespace fmha::prefill {

FMHA_DEVICE TileOrder::Place place_of_tile(const Params& params, int index) {
  if constexpr (!kOperands.ragged) return params.order.place_of(index);
  const Words4 words = load_constant_words(params.places + u64(index) * sizeof(TileOrder::Place));
  return {.batch = i32(words[0]), .packed_head = i32(words[1]), .tile = i32(words[2])};
}

FMHA_DEVICE Tile tile_at(const Params& params, int item) {
  const TileOrder::Place place = place_of_tile(params, kLayout.has_splits ? params.splits.tile_of(item) : item);
  const AttentionShape shape = shape_of(params, place.batch);
  const int position = place.tile * kLayout.tile_positions();
  Tile tile{.batch = place.batch,
            .head = place.packed_head * kLayout.pack,
            .position = position,
            .kv_end = kv_tiles_before(shape, position + kLayout.tile_positions()),
            .kv_begin = first_key_of(shape, position) / kLayout.tile_n,
            .split = kLayout.has_splits ? params.splits.split_of(item) : -1};
  if constexpr (kOperands.window) tile.kv_begin = min(tile.kv_begin, tile.kv_end - 1);
  if constexpr (kHasPairMask) {
    tile.kv_begin = 0;
    tile.kv_end = max(i32(listed_word(params, tile.batch, tile.head, position, TileList::kCount)), 1);
  }
  if (tile.is_split()) params.splits.narrow(tile);
  return tile;
}

/// One thread of the cluster. It claims a tile only when the last is nearly loaded, so that a CTA that runs late
/// takes fewer.
FMHA_DEVICE void schedule_tiles(const Params& params, Shared shared) {
  Tiles tiles = shared.tiles();
  const int clusters = gridDim.x / kLayout.cluster;
  u32 parity = 0;
  for (int item = blockIdx.x / kLayout.cluster; item < params.splits.items; parity ^= 1) {
    tiles.push(tile_at(params, item));
    shared.tile_wanted().wait(parity);
    item = clusters + draw_ticket(params.tile_counter, params.splits.items - 1);
  }
  tiles.push({.batch = -1});
}

/// For a whole warp. TMA never writes these rows, but the MMAs read them.
FMHA_DEVICE void zero_empty_query_rows(Shared shared) {
  constexpr Panels kQ = kLayout.q();
  constexpr int kFilledBytes = kLayout.filled_rows() * Panels::kRowBytes;
  if constexpr (kFilledBytes < kQ.panel_bytes()) {
#pragma unroll 1
    for (int panel = 0; panel < kLayout.subtiles * kQ.count(); ++panel)
#pragma unroll 1
      for (int byte = kFilledBytes + lane_index() * sizeof(Words4); byte < kQ.panel_bytes();
           byte += kWarpThreads * sizeof(Words4))
        store_shared(shared.q(0) + panel * kQ.panel_bytes() + byte, Words4{});
    fence_proxy_async();
    __syncwarp();
  }
}

/// One warp. Each Q subtile has a single Q buffer, which is free only just before it is needed again; so the next
/// Q goes into the L2 while the warp waits.
FMHA_DEVICE void load_queries(const Params& params, Shared shared) {
  constexpr Panels kQ = kLayout.q();
  Tiles tiles = shared.tiles();
  const bool issuer = elect_one();
  if (issuer) prefetch_tensor_map(params.q);
  zero_empty_query_rows(shared);

  for (u32 parity = 1;; parity ^= 1) {
    const Tile tile = tiles.pop();
    if (!tile.valid()) return;
    if (!issuer) continue;
    const auto corner = [&](int subtile, int panel) {
      return BoxCorner{panel * Panels::kColumns, tile.head, subtile_position(tile, subtile), tile.batch};
    };
#pragma unroll 1
    for (int subtile = 0; subtile < kLayout.subtiles; ++subtile)
      for (int panel = 0; panel < kQ.count(); ++panel) tma_prefetch(params.q, corner(subtile, panel));
#pragma unroll 1
    for (int subtile = 0; subtile < kLayout.subtiles; ++subtile) {
      const Ring<1> ring = shared.q_ring(subtile);
      ring.empty().wait(parity);
      ring.full().arrive_expecting(kQ.count() * kLayout.filled_rows() * Panels::kRowBytes);
      for (int panel = 0; panel < kQ.count(); ++panel)
        tma_load(shared.q(subtile) + panel * kQ.panel_bytes(), params.q, corner(subtile, panel), ring.full());
    }
  }
}

enum ProducerWarp { kKvLoader, kQLoader, kScheduler, kProducerWarps };

FMHA_DEVICE void produce(const Params& params, Shared shared, int warp) {
  if (warp == kKvLoader)
    KvLoader(params, shared).run();
  else if (warp == kQLoader)
    load_queries(params, shared);
  else if (warp == kScheduler && cta_rank() == 0 && elect_one())
    schedule_tiles(params, shared);
}

}  // namespace fmha::prefill
