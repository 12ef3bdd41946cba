#pragma once

#include "abi/decode.hpp"
#include "abi/operands.hpp"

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

/// What sm80/attention.cu is compiled for, and the shared memory that follows from it.
struct MmaSyncConfig {
  static constexpr int kMmaSide = 16;  ///< mma's M and K

  Operands operands;
  int tile_m;  ///< packed query rows in a block
  int tile_n;  ///< keys in a stage
  int stages;
  int key_warps;  ///< warps that share out the keys of a stage
  int cluster;    ///< splits that merge through distributed shared memory
  bool direct;    ///< each row has one warp and one split, so nothing is merged

  /// Two share each fragment of K and V, which halves the reads of shared memory.
  constexpr int warp_row_tiles() const { return tile_m > 64 && o_columns() <= 128 ? 2 : 1; }
  constexpr int warp_rows() const { return warp_row_tiles() * kMmaSide; }
  constexpr int row_warps() const { return divide_up(tile_m, warp_rows()); }
  constexpr int threads() const { return row_warps() * key_warps * kWarpThreads; }
  constexpr int warp_keys() const { return tile_n / key_warps; }
  constexpr int o_columns() const { return align_up(operands.hdv, kMmaSide); }

  constexpr PaddedRows q() const { return {row_warps() * warp_rows(), align_up(operands.hd, kMmaSide)}; }
  constexpr PaddedRows k() const { return {tile_n, q().columns}; }
  constexpr PaddedRows v() const {
    return operands.v_transposed ? PaddedRows{o_columns(), tile_n} : PaddedRows{tile_n, o_columns()};
  }
  constexpr int stage_bytes() const { return k().bytes() + v().bytes(); }
  constexpr int q_offset() const { return stages * stage_bytes(); }

  constexpr MergeLayout merge() const {
    return {operands.hdv, tile_m, direct ? 0 : key_warps, cluster, threads(), q_offset() + q().bytes()};
  }
  constexpr int shared_bytes() const { return merge().shared_bytes(); }
};

}  // namespace fmha::abi
