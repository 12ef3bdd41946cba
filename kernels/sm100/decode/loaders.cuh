#pragma once

#include "attention/key_boxes.cuh"
#include "sm100/decode/items.cuh"

// The three warps that load: one for each of Q, K and V.

namespace fmha::sm100::decode {

constexpr int kLoaderThreads = 3 * kWarpThreads;

/// Of a row of Q. With two heads in the tile, as many again are zeros.
constexpr int kOwnStrips = 2 * kConfig.k_steps() / kConfig.tile_heads;

/// Calls `body(chunk, row, byte)` for this lane's share of Q's 16-byte chunks. Four lanes share a row.
template <class Body>
FMHA_DEVICE void for_each_chunk(const Item& item, SharedAddress queries, Body body) {
  constexpr int kLanesPerRow = 4, kTurnRows = kWarpThreads / kLanesPerRow;
#pragma unroll kConfig.tile_heads
  for (int first_row = 0; first_row < kConfig.n(); first_row += kTurnRows) {
    const int row = first_row + lane_index() % kTurnRows;
    const SharedAddress first =
        queries + item.has_second_head(row) * kOwnStrips * kConfig.q_strip_bytes() + row * Config::kStripBytes;
#pragma unroll
    for (int first_strip = 0; first_strip < kOwnStrips; first_strip += kLanesPerRow) {
      const int strip = first_strip + lane_index() / kTurnRows;
      if (first_strip + kLanesPerRow <= kOwnStrips || strip < kOwnStrips)
        body(first + strip * kConfig.q_strip_bytes(), row, strip * Config::kStripBytes);
    }
  }
}

/// Turns bf16 into fp16 in place, times the power of two that takes the largest value to 2^14. That is exact for all
/// values down to 2^-31 of the largest. Returns the inverse of that power.
FMHA_DEVICE float convert_queries(const Item& item, SharedAddress queries) {
  constexpr int kMantissaBits = 23, kBias = 127, kTop = 14;
  const auto low = [](u32 pair) { return __uint_as_float(pair << 16); };
  const auto high = [](u32 pair) { return __uint_as_float(pair & 0xffff0000); };
  float largest = 0x1p-60f;
  for_each_chunk(item, queries, [&](SharedAddress chunk, int, int) {
    const Words4 pairs = load_shared_words(chunk);
#pragma unroll
    for (int i = 0; i < 4; ++i) largest = fmaxf(largest, fmaxf(fabsf(low(pairs[i])), fabsf(high(pairs[i]))));
  });
  const int exponent = (__float_as_uint(max_over_warp(largest)) >> kMantissaBits) - kBias - kTop;
  const float factor = __uint_as_float(kBias - exponent << kMantissaBits);
  for_each_chunk(item, queries, [&](SharedAddress chunk, int, int) {
    Words4 pairs = load_shared_words(chunk);
#pragma unroll
    for (int i = 0; i < 4; ++i) pairs[i] = pack_pair<Element::kFp16>(low(pairs[i]) * factor, high(pairs[i]) * factor);
    store_shared(chunk, pairs);
  });
  return __uint_as_float(kBias + exponent << kMantissaBits);
}

/// Brings an item's part of the page table into the L1. A miss would queue behind all the keys that are in flight, and
/// the loaders would start no more meanwhile. Calls `started()` whenever a batch of loads is on its way.
template <class Started>
FMHA_DEVICE void touch_pages(const Params& params, Shared shared, const Item& item, Started started) {
  constexpr int kSectorEntries = 8, kBatch = 4;
  const i64 step = i64{kSectorEntries} * params.pages.size.value;
  const i64 last = max(min(item.kv_tile(item.kv_tiles - 1).key + kConfig.tile_n, item.shape.keys) - 1, 0);
  int pages = 0;
  i64 key = item.kv_tile(0).key;
#pragma unroll 1
  do {
    int batch[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i, key += kWarpThreads * step)
      batch[i] = place_of(params.pages, item.rows.batch, min(key + lane_index() * step, last)).page;
    started();
#pragma unroll
    for (const int page : batch) pages |= page;
  } while (key < last + step);
  // ptxas drops a load whose value is not used.
  const u32 used = lanes_where(pages != 0);
  if (elect_one()) store_shared(shared.base + kConfig.spare_word_offset(), __uint_as_float(used));
}

/// By cp.async: a tensor map's box could pack only groups that divide the tile.
FMHA_DEVICE void load_queries(const Params& params, Shared shared) {
  auto ring = shared.q_ring();
  u32 items = 0;
  bool loaders_wait = !kHasOneTile;
  const auto let_loaders_go = [&] {
    if (loaders_wait) named_barrier_arrive(kLoadersBarrier, kLoaderThreads);
    loaders_wait = false;
  };
  for_each_item(params, [&](const Item& item) {
    if constexpr (!kHasOneItem) ring.wait_empty();
    const SharedAddress queries = shared.queries(ring), scales = shared.query_scales(items);
    for_each_chunk(item, queries, [&](SharedAddress chunk, int row, int byte) {
      const bool exists = row < item.rows.count && byte < kConfig.q_row_bytes();
      cp_async_16(chunk, item.rows.address(params.q, item.shape, row) + byte, exists ? Config::kStripBytes : 0);
      if constexpr (kConfig.tile_heads == 2)
        store_shared(chunk + (item.has_second_head(row) ? -kOwnStrips : kOwnStrips) * kConfig.q_strip_bytes(),
                     Words4{});
    });
    if (const u32 byte = lane_index() * sizeof(float); kOperands.has_scales() && lane_index() <= kScaleOfV)
      cp_async_small<sizeof(float)>(scales + byte, params.shape.scales + byte, sizeof(float));
    if constexpr (kOperands.paged && !kHasOneTile)
      touch_pages(params, shared, item, let_loaders_go);
    else
      let_loaders_go();
    cp_async_wait_all();
    if constexpr (kScalesQueries) {
      const float inverse = convert_queries(item, queries);
      if (lane_index() == 0) store_shared(scales + kScaleOfConversion * u32{sizeof(float)}, inverse);
    }
    ++items;
    fence_proxy_async();
    __syncwarp();
    if (elect_one()) ring.full().arrive();
    ring.advance();
  });
}

/// The block scales of a KV tile. Their rows are too short for TMA. Those of keys that no query sees become zeros.
template <StoredTile kTile>
class BlockScales {
 public:
  /// `cache_row(first)` says where the cache has the tile's row `first` + this lane's index.
  template <class CacheRow>
  FMHA_DEVICE BlockScales(const Params& params, const Item& item, int first_key, CacheRow cache_row) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const int key = first_key + turn * kWarpThreads + lane_index();
      seen_[turn] = key < item.shape.keys && (!kOperands.window || key >= first_key_of(item.shape, 0));
      // A copy of no bytes reads nothing, so this need not exist.
      rows_[turn] = cache_row(turn * kWarpThreads) * params.pages.kv_heads + item.rows.kv_head;
    }
  }

  FMHA_DEVICE void copy(u64 scales, SharedAddress stage, Mbarrier full) const {
    constexpr int kBytes = kTile.scale_bytes & -kTile.scale_bytes;
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn)
#pragma unroll
      for (int byte = 0; byte < kTile.scale_bytes; byte += kBytes)
        cp_async_small<kBytes>(stage + kTile.scales_offset(turn * kWarpThreads + lane_index()) + byte,
                               scales + u64{rows_[turn]} * kTile.scale_bytes + byte, seen_[turn] ? kBytes : 0);
    full.await_own_copies();
    __syncwarp();
  }

 private:
  static constexpr int kTurns = kTile.rows / kWarpThreads;

  u32 rows_[kTurns];
  bool seen_[kTurns];
};

template <bool kOfValues>
FMHA_DEVICE void load_tiles(const Params& params, Shared shared) {
  constexpr StoredTile kTile = kStored<kOfValues>;
  const TensorMap& map = kOfValues ? params.v : params.k;
  StageRing ring = shared.stage_ring(kOfValues);
  const auto load_box = [&](int row, BoxCorner corner) {
    // The maps count pairs of bytes, except along the keys of a transposed V.
    constexpr bool kIsTransposed = kOfValues && kOperands.v_transposed;
    constexpr int kPanelStep = kTile.width_bytes / (kIsTransposed ? kConfig.element_bytes() : kElementBytes);
#pragma unroll
    for (int panel = 0; panel < kTile.panels(); ++panel, corner[0] += kPanelStep)
      tma_load(shared.stage(kOfValues, ring.stage()) + panel * kTile.panel_bytes() + row * kTile.width_bytes, map,
               corner, ring.full());
  };
  const auto open_stage = [&](const Item& item, int key, auto cache_row) {
    if constexpr (kStored<kOfValues>.scale_bytes > 0) {
      const BlockScales<kStored<kOfValues>> scales(params, item, key, cache_row);
      ring.wait_empty();
      scales.copy(kOfValues ? params.v_block_scales : params.k_block_scales, shared.stage(kOfValues, ring.stage()),
                  ring.full());
    } else if constexpr (!kHasOneTile) {
      ring.wait_empty();
    }
    if (elect_one()) ring.full().arrive_expecting(kTile.data_bytes());
    __syncwarp();
  };

  // The first Q must not queue behind all the stages, which no MMA can free without it.
  bool is_first = !kHasOneTile;
  for_each_item(params, [&](const Item& item) {
#pragma unroll 1
    for (int kv_tile = 0; kv_tile < item.kv_tiles; ++kv_tile, ring.advance()) {
      const int key = item.in_turn(kv_tile).key;
      if constexpr (kOperands.clips()) {
        const KeyBoxes<kConfig.tile_n, kBoxRows> boxes(params.pages, item.shape, item.rows.batch, key);
        open_stage(item, key, [&](int first) { return boxes.buffer_row(first); });
        boxes.for_each(item.rows.kv_head, load_box);
      } else {
        const bool by_columns = kOfValues && kOperands.v_transposed;
        open_stage(item, key, [&](int first) {
          return index_in_cache(params.pages, {item.rows.batch, key + first + lane_index()});
        });
        if (elect_one()) load_box(0, {by_columns ? key : 0, by_columns ? 0 : key, item.rows.kv_head, item.rows.batch});
        __syncwarp();
      }
      if (is_first) named_barrier_sync(kLoadersBarrier, kLoaderThreads);
      is_first = false;
    }
  });
}

}  // namespace fmha::sm100::decode
