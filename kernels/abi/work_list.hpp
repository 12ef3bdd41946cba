#pragma once

#include "abi/attention.hpp"

namespace fmha::abi {

/// Some packed query rows of one KV head, over all or a part of their keys. A packed row is position * group + head
/// in the group. The host deals the items out, so that each worker has the same work whatever the lengths.
///
/// The keys come in blocks: first those of the range [first_key, key_end), then those of the query's list.
struct alignas(16) WorkItem {
  i32 block_begin;
  i32 block_end;  ///< 0 after a worker's last item
  i32 range_blocks;
  i32 part;  ///< where a part of the keys leaves its result; -1 for all of them

  i32 batch;
  i32 kv_head;
  i32 first_row;
  i32 rows;

  i32 first_key;  ///< each key of the range is seen by some row
  i32 key_end;
  i32 diagonal;  ///< of the sequence
  i32 parts;     ///< that the rows' keys are cut into
};

/// Results over a part of the keys: fp32, and already divided by their sums.
struct Partials {
  u64 values;    ///< [part][row][hdv]
  u64 log_sums;  ///< [part][row], in base 2
  i32 rows;      ///< of a part

  constexpr u64 values_of(i32 part, i32 row, i32 hdv) const {
    return values + (i64{part} * rows + row) * hdv * sizeof(float);
  }
  constexpr u64 log_sum_of(i32 part, i32 row) const { return log_sums + (i64{part} * rows + row) * sizeof(float); }
};

struct WorkList {
  u64 items;  ///< [turn][worker]
  Partials partials;
};

/// The grid is (cut tile, row), and a thread has four columns.
struct MergePartsParams {
  u64 items;  ///< the first part of each cut tile
  Partials partials;
  AttentionShape shape;
  AttentionOutputs outputs;
};

}  // namespace fmha::abi
