#pragma once

#include "abi/attention.hpp"

namespace fmha::abi {

/// A 16-bit matrix in shared memory whose rows are an odd number of 16-byte chunks apart, so that `ldmatrix` meets
/// no bank conflict.
struct PaddedRows {
  static constexpr int kChunkBytes = 16;
  static constexpr int kChunkColumns = kChunkBytes / kElementBytes;

  int rows;
  int columns;  ///< a multiple of 16

  constexpr int chunks_per_row() const { return columns / kChunkColumns; }
  constexpr int pitch_bytes() const { return (chunks_per_row() + 1) * kChunkBytes; }
  constexpr int bytes() const { return rows * pitch_bytes(); }
  constexpr int offset(int row, int column) const { return row * pitch_bytes() + column * kElementBytes; }
};

/// Partial results are merged in pieces: four columns of one row in fp32, and that row's log-sum.
constexpr int kPieceColumns = 4;
constexpr int kPieceValueBytes = kPieceColumns * 4;
constexpr int kPieceBytes = kPieceValueBytes + 4;

/// What sm90-decode is compiled for, and the shared memory that follows from it.
struct Sm90DecodeConfig {
  static constexpr int kMmaSide = 16;  ///< mma's M and K

  Element element;
  int hd;
  int hdv;
  bool v_transposed;
  int tile_m;  ///< packed query rows in a block
  int tile_n;  ///< keys in a stage
  int stages;
  int key_warps;  ///< warps that share out the keys of a stage
  int cluster;    ///< splits that merge through distributed shared memory

  constexpr int row_warps() const { return divide_up(tile_m, kMmaSide); }
  constexpr int threads() const { return row_warps() * key_warps * kWarpThreads; }
  constexpr int warp_keys() const { return tile_n / key_warps; }
  constexpr int o_columns() const { return align_up(hdv, kMmaSide); }

  constexpr PaddedRows q() const { return {row_warps() * kMmaSide, align_up(hd, kMmaSide)}; }
  constexpr PaddedRows k() const { return {tile_n, q().columns}; }
  constexpr PaddedRows v() const {
    return v_transposed ? PaddedRows{o_columns(), tile_n} : PaddedRows{tile_n, o_columns()};
  }
  constexpr int stage_bytes() const { return k().bytes() + v().bytes(); }

  constexpr int pieces_per_row() const { return hdv / kPieceColumns; }
  /// Each block of a cluster finishes this many pieces.
  constexpr int pieces_per_block() const { return divide_up(tile_m * pieces_per_row(), cluster); }
  /// A warp's result for a row: O, the log-sum, and padding against bank conflicts.
  constexpr int warp_row_bytes() const { return (o_columns() + 8) * 4; }

  /// The warps' results overwrite the stages, at offset 0.
  constexpr int q_offset() const { return greatest(stages * stage_bytes(), key_warps * tile_m * warp_row_bytes()); }
  constexpr int inbox_offset() const { return q_offset() + q().bytes(); }
  constexpr int inbox_pieces() const { return cluster > 1 ? cluster * pieces_per_block() : 0; }
  constexpr int inbox_barrier_offset() const {
    return align_up(inbox_offset() + inbox_pieces() * kPieceBytes, kMbarrierBytes);
  }
  constexpr int shared_bytes() const { return inbox_barrier_offset() + kMbarrierBytes; }
};

/// The grid is (row tile and split, KV head, batch). A packed row is position * group + head in the group.
struct Sm90DecodeParams {
  GlobalTensor k;
  GlobalTensor v;  ///< if transposed, a row holds one column of every key
  GlobalTensor q;
  Divisor splits;
  i32 keys_per_split;  ///< a multiple of 16
  AttentionShape shape;
  AttentionOutputs outputs;
  // Used only where there are more splits than a cluster has blocks:
  u64 partial_values;    ///< [block of the grid][piece of the block]
  u64 partial_log_sums;  ///< likewise
  u64 arrivals;          ///< a u32 for each block of the grid; zero between calls
};

}  // namespace fmha::abi
