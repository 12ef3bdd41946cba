#pragma once

#include "attention/work_items.cuh"
#include "sm100/latent/shared.cuh"

namespace fmha::sm100::latent {

/// A WorkItem, with this CTA's rows. In the second CTA of a pair there may be none, and their count is then not
/// positive.
struct Item {
  ItemCursor::KvTiles kv_tiles;
  PackedRows rows;
  ItemCursor::Keys keys;
  int position;  ///< of its first row, and under top-k of all
  ListedTiles listed;

  FMHA_DEVICE bool is_topk(int kv_tile) const { return kOperands.topk && kv_tile >= kv_tiles.of_range; }
  /// Of the range.
  FMHA_DEVICE ListedTiles::KvTile in_turn(int kv_tile) const {
    return listed[kLastKeysGoFirst ? max(kv_tiles.of_range - 1 - kv_tile, 0) : kv_tile];
  }
  FMHA_DEVICE int first_key(ListedTiles::KvTile tile) const { return keys.first + tile.index * kSide; }
};

/// Calls `body(item)` for each of this worker's items. For a whole warp; every role but the loaders walks them.
template <class Body>
FMHA_DEVICE void for_each_item(const Params& params, Body body) {
  for (ItemCursor cursor(params.work.items, blockIdx.x / kCtas);; cursor.advance(gridDim.x / kCtas)) {
    Item item{cursor.kv_tiles(), cursor.rows(), cursor.keys()};
    if (item.kv_tiles.end == 0) return;
    item.position = item.rows.position_of(params.shape, 0);
    item.listed = listed_tiles<kCtas * kSide>(params.work, item.rows);
    item.rows.first += own_rank() * kSide;
    item.rows.count = min(item.rows.count - own_rank() * kSide, kSide);
    body(item);
    __syncwarp();
  }
}

}  // namespace fmha::sm100::latent
