#pragma once

#include "abi/types.hpp"

namespace fmha::abi {

/// What the host has worked out for a mask that is no range of keys: a row of words for each tile of queries.
struct PairTables {
  u64 look_ups;  ///< the i32 tensors that the expressions read, end to end
  u64 rows;
  i32 batch_rows;  ///< from one sequence's rows to the next one's; 0 if they share them
  i32 head_rows;   ///< likewise, for the heads that a tile holds
  i32 row_words;

  constexpr i64 row_index(i32 batch, i32 head, i32 tile) const {
    return i64{batch} * batch_rows + i64{head} * head_rows + tile;
  }
  constexpr u64 row_address(i32 batch, i32 head, i32 tile) const {
    return rows + row_index(batch, head, tile) * row_words * sizeof(u32);
  }
};

/// One kind of row has this for each cell of keys, and for one past the last. A tile of keys may have them for queries.
struct CellSkips {
  static constexpr int kCell = 32;

  i32 next_visible;  ///< where the first cell from this one on starts that has a visible pair
  i32 next_hidden;   ///< and the first that has a hidden one
};

/// The other kind lists the KV tiles in which a tile of queries sees anything, in their order. Two more follow that lie
/// past the keys, for a split or a tile that has none.
struct TileList {
  static constexpr int kMaxSubtiles = 8;  ///< of a cluster

  // The words of a row.
  static constexpr int kCount = 0;
  static constexpr int kEnds = 1;                      ///< for each Q subtile: the entries up to the last that it needs
  static constexpr int kSkips = kEnds + kMaxSubtiles;  ///< and those before the first that it needs
  static constexpr int kEntries = kSkips + kMaxSubtiles;

  /// An entry has the index of its KV tile, and below that a bit for each Q subtile that has a hidden pair in it.
  static constexpr u32 entry(i32 kv_tile, u32 masked_subtiles) {
    return u32(kv_tile) << kMaxSubtiles | masked_subtiles;
  }
  static constexpr i32 kv_tile_of(u32 entry) { return i32(entry >> kMaxSubtiles); }
};

}  // namespace fmha::abi
