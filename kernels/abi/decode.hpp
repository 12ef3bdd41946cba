#pragma once

#include "abi/packed_cache.hpp"
#include "abi/pair_tables.hpp"

namespace fmha::abi {

/// Partial results are merged in pieces: four columns of one row in fp32, and that row's log-sum.
constexpr int kPieceColumns = 4;
constexpr int kPieceValueBytes = kPieceColumns * 4;
constexpr int kPieceBytes = kPieceValueBytes + 4;

/// The shared memory in which a decode kernel merges its partial results.
struct MergeLayout {
  static constexpr int kGlobalBatch = 16;  ///< results in global memory that a thread loads at once

  int hdv;
  int tile_m;       ///< packed query rows in a CTA
  int partials;     ///< results that a CTA has for each row
  int cluster;      ///< splits that merge through distributed shared memory
  int threads;      ///< of a CTA
  int reuse_bytes;  ///< the kernel's own buffers, from offset 0, which the partial results overwrite

  constexpr int pieces_per_row() const { return hdv / kPieceColumns; }
  /// Each CTA of a cluster finishes this many pieces.
  constexpr int pieces_per_cta() const { return ceil_div(tile_m * pieces_per_row(), cluster); }

  /// A partial result's row holds O, then the log-sum and padding against bank conflicts.
  constexpr int log_sum_offset() const { return align_up(hdv, 32) * 4; }
  constexpr int partial_offset(int partial, int row) const {
    return (partial * tile_m + row) * (log_sum_offset() + 32);
  }

  constexpr int inbox_offset() const {
    return align_up(max(reuse_bytes, partial_offset(partials, 0)), kPieceValueBytes);
  }
  constexpr int inbox_pieces() const { return cluster > 1 ? cluster * pieces_per_cta() : 0; }
  constexpr int inbox_barrier_offset() const {
    return align_up(inbox_offset() + inbox_pieces() * kPieceBytes, kMbarrierBytes);
  }
  constexpr int shared_bytes() const { return inbox_barrier_offset() + kMbarrierBytes; }
};

/// The grid is (row tile and split, KV head, batch). A packed row is position * group + head in the group.
struct DecodeParams {
  GlobalTensor k;
  GlobalTensor v;  ///< if transposed, a row holds one column of every key
  GlobalTensor q;
  Divisor splits;
  i32 row_tiles;
  i32 keys_per_split;  ///< a multiple of 16
  AttentionShape shape;
  AttentionOutputs outputs;
  u64 sequences;  ///< of a ragged batch. A sequence uses only as many of the splits as its keys need.
  Pages pages;
  TopkIndices topk;
  Divisor row_tiles_per_query;  ///< under top-k
  // Used only where there are more splits than a cluster has CTAs:
  u64 partial_values;    ///< [CTA of the grid][piece of the CTA]
  u64 partial_log_sums;  ///< likewise
  u64 arrivals;          ///< a u32 for each CTA of the grid; zero between calls
  PackedCaches packed;
  PairTables pairs;  ///< CellSkips
};

}  // namespace fmha::abi
