#pragma once

#include "abi/attention.hpp"
#include "abi/pair_tables.hpp"

namespace fmha::abi {

/// Some packed query rows of one KV head, over all their keys or one split of them. A packed row is position * group +
/// head in the group. The host deals the items out, so that each worker has the same work whatever the lengths.
///
/// The keys come in KV tiles: first those of the range [first_key, key_end), then those of the query's top-k indices.
struct alignas(16) WorkItem {
  i32 kv_begin;
  i32 kv_end;  ///< 0 after a worker's last item
  i32 range_tiles;
  i32 split;  ///< where a split leaves its result; -1 if the rows are not split

  i32 batch;
  i32 kv_head;
  i32 first_row;
  i32 rows;

  i32 first_key;  ///< each key of the range is seen by some row
  i32 key_end;
  i32 diagonal;  ///< of the sequence
  i32 splits;    ///< that the rows' keys are divided into
};

/// The results of the splits: fp32, and already divided by their sums.
struct Partials {
  u64 values;    ///< [split][row][hdv]
  u64 log_sums;  ///< [split][row], in base 2
  i32 rows;      ///< of a split

  constexpr u64 values_of(i32 split, i32 row, i32 hdv) const {
    return values + (i64{split} * rows + row) * hdv * sizeof(float);
  }
  constexpr u64 log_sum_of(i32 split, i32 row) const { return log_sums + (i64{split} * rows + row) * sizeof(float); }
};

struct WorkList {
  u64 items;  ///< [turn][worker]
  Partials partials;
  u64 sequences;     ///< of a ragged batch that has chunks or pair rules
  PairTables pairs;  ///< a TileList for each tile of rows, which then names the KV tiles of its range
};

/// The grid is (split tile, row), and a thread has four columns.
struct MergeSplitsParams {
  u64 items;  ///< the first split of each split tile
  Partials partials;
  AttentionShape shape;
  AttentionOutputs outputs;
};

}  // namespace fmha::abi
