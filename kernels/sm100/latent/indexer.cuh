#pragma once

#include "attention/pages.cuh"
#include "sm100/latent/items.cuh"
#include "sm100/latent/order.cuh"

namespace fmha::sm100::latent {

/// The warp that turns items, top-k indices and page tables into an Order for each slot. Those look-ups depend on each
/// other, so it runs ahead of the loaders.
class Indexer {
 public:
  FMHA_DEVICE Indexer(const Params& params, Shared shared)
      : params_(params), shared_(shared), ring_(shared.order_ring()) {}

  FMHA_DEVICE void run() {
    for_each_item(params_, [&](const Item& item) {
      const Rows queries{query_row(item.rows, place(0)), query_row(item.rows, place(1))};
#pragma unroll 1
      for (int slot = 0; slot < kQuerySlots; ++slot) put(Order::kQueries + slot, queries);
#pragma unroll 1
      for (int kv_tile = item.kv_tiles.begin; kv_tile < item.kv_tiles.end; kv_tile += kBatch) put_keys(item, kv_tile);
    });
#pragma unroll 1
    for (int i = 0; i < kQuerySlots + kConfig.loader_groups(); ++i)
      put(i < kQuerySlots ? Order::kNothing : Order::kEnd, {});
  }

 private:
  static constexpr int kBatch = 4;  ///< KV tiles whose look-ups are in flight at once

  using Rows = Order::Rows;

  /// Where a KV tile's keys come from. Its places from `end` on have none.
  struct Source {
    bool is_list;
    bool is_extra;
    int first;  ///< key of the range, or slot of the list
    int end;
    u64 indices;
  };

  FMHA_DEVICE Source source_of(const Item& item, int kv_tile) const {
    const bool is_list = item.is_topk(kv_tile);
    const int slot = (kv_tile - item.kv_tiles.of_range) * kSide;
    const bool is_extra = kOperands.has_extra_cache() && slot >= params_.topk.length;
    const TopkIndices& list = is_extra ? params_.packed.extra_topk : params_.topk;
    return {
        is_list, is_extra,
        is_list ? slot - (is_extra ? first_extra_slot(params_.topk, kSide) : 0) : item.first_key(item.in_turn(kv_tile)),
        is_list ? list.length : item.keys.end, list.indices.row_address(item.rows.batch, 0, item.position)};
  }

  FMHA_DEVICE static int place(int turn) { return turn * kWarpThreads + lane_index(); }

  FMHA_DEVICE int query_row(const PackedRows& rows, int row) const {
    const AttentionShape& shape = params_.shape;
    const int token = rows.batch * shape.queries + rows.position_of(shape, row);
    return row < rows.count ? token * params_.kv_heads * shape.group.value + rows.head_of(shape, row) : kNoKey;
  }

  /// Each stage of the look-up has a loop of its own, so that its loads overlap.
  FMHA_DEVICE void put_keys(const Item& item, int first) {
    constexpr int kPlaces = 2 * kBatch;
    int keys[kPlaces];
    KeyPlace places[kPlaces];
    bool is_extra[kBatch];
#pragma unroll
    for (int i = 0; i < kPlaces; ++i) {
      const Source source = source_of(item, first + i / 2);
      const int index = source.first + place(i % 2);
      is_extra[i / 2] = source.is_extra;
      keys[i] = index < source.end ? index : kNoKey;
      if (source.is_list && index < source.end) keys[i] = load_constant_word(source.indices + u32(index) * sizeof(i32));
    }
#pragma unroll
    for (int i = 0; i < kPlaces; ++i) {
      // A key of the second cache is already an index in all of that.
      const bool exists = u32(keys[i]) < u32(params_.shape.keys);
      if (!is_extra[i / 2] && !exists) keys[i] = kNoKey;
      places[i] = place_of(params_.pages, item.rows.batch, exists ? keys[i] : 0);
    }
#pragma unroll
    for (int i = 0; i < kPlaces; ++i) {
      const int row = index_in_cache(params_.pages, places[i]) * params_.kv_heads + item.rows.kv_head;
      keys[i] = is_extra[i / 2] || keys[i] == kNoKey ? keys[i] : row;
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      if (first + i < item.kv_tiles.end)
        put(is_extra[i] ? Order::kExtraKeys : Order::kKeys, {keys[2 * i], keys[2 * i + 1]});
  }

  FMHA_DEVICE void put(int kind, const Rows& rows) {
    ring_.wait_empty();
    Order::write(shared_.order(ring_), kind, rows);
    __syncwarp();
    if (elect_one()) ring_.full().arrive();
    ring_.advance();
  }

  const Params& params_;
  Shared shared_;
  OrderRing ring_;
};

}  // namespace fmha::sm100::latent
