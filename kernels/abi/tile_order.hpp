#pragma once

#include "abi/arithmetic.hpp"

namespace fmha::abi {

/// A run of query positions of one head, or of several heads packed together, with all its keys or one split.
struct alignas(16) Tile {
  i32 batch;  ///< negative once the tiles have run out
  i32 head;   ///< the first, if packed
  i32 position;
  i32 kv_end;    ///< one past its last KV tile; it has at least one
  i32 kv_begin;  ///< its first KV tile: 0, except in a split or under a window
  i32 split;     ///< an index among the splits of all tiles; -1 for a whole tile

  constexpr bool valid() const { return batch >= 0; }
  constexpr bool is_split() const { return split >= 0; }
  constexpr i32 kv_tiles() const { return kv_end - kv_begin; }
};

/// The order in which a persistent kernel takes its tiles.
///
/// A batch_head is one batch entry and one (packed) head. An L2 group is a run of them whose K and V fit in the L2.
/// Inside a group tiles run from the last positions to the first, so that under a causal mask the short ones come
/// last and even out the finish. For the same reason it is the first L2 group that is smaller than the rest.
struct TileOrder {
  i32 tiles;
  i32 tiles_per_head;
  Divisor packed_heads;
  Divisor first_group_heads;  ///< in the first L2 group
  Divisor later_group_heads;  ///< in each of the others
  Divisor later_group_tiles;

  static constexpr TileOrder of(i32 batch, i32 packed_heads, i32 tiles_per_head, i32 batch_heads_per_group) {
    const i32 batch_heads = batch * packed_heads;
    const i32 per_group = min(batch_heads_per_group, batch_heads);
    return {batch_heads * tiles_per_head, tiles_per_head,
            Divisor::of(packed_heads),    Divisor::of((batch_heads - 1) % per_group + 1),
            Divisor::of(per_group),       Divisor::of(per_group * tiles_per_head)};
  }

  struct alignas(16) Place {
    i32 batch;
    i32 packed_head;  ///< within the batch entry
    i32 tile;         ///< within the batch_head
  };

  constexpr Place place_of(i32 index) const {
    const i32 past_first = index - first_group_heads.value * tiles_per_head;
    if (past_first < 0) return place_in_l2_group(index, 0, first_group_heads);
    return place_in_l2_group(later_group_tiles.remainder(past_first),
                             first_group_heads.value + later_group_tiles.quotient(past_first) * later_group_heads.value,
                             later_group_heads);
  }

 private:
  constexpr Place place_in_l2_group(i32 index, i32 first_batch_head, const Divisor& batch_heads) const {
    const i32 packed_head = first_batch_head + batch_heads.remainder(index);
    return {packed_heads.quotient(packed_head), packed_heads.remainder(packed_head),
            tiles_per_head - 1 - batch_heads.quotient(index)};
  }
};

/// The last tiles, which alone would leave SMs idle, are each split along their keys (split-KV).
struct TileSplits {
  i32 whole_tiles;
  i32 items;         ///< whole tiles, then splits
  Divisor per_tile;  ///< the splits of one tile

  static constexpr TileSplits of(i32 tiles, i32 split_tiles, i32 splits) {
    return {tiles - split_tiles, tiles - split_tiles + split_tiles * splits, Divisor::of(splits)};
  }

  constexpr i32 split_of(i32 item) const { return max(item - whole_tiles, -1); }
  constexpr i32 tile_of(i32 item) const {
    return item < whole_tiles ? item : whole_tiles + per_tile.quotient(split_of(item));
  }

  /// Narrows a tile to one split's keys. A split with none gets the KV tile past the end, which the mask hides.
  constexpr void narrow(Tile& tile) const {
    const i32 index = per_tile.remainder(tile.split);
    const i32 each = per_tile.quotient(tile.kv_tiles()), longer = per_tile.remainder(tile.kv_tiles());
    tile.kv_begin += index * each + min(index, longer);
    tile.kv_end = tile.kv_begin + max(each + (index < longer), 1);
  }
};

}  // namespace fmha::abi
