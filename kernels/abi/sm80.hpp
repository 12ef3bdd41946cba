#pragma once

#include "abi/decode.hpp"
#include "abi/operands.hpp"

namespace fmha::abi {

/// A matrix in shared memory on which `ldmatrix` meets no bank conflict. Rows of whole cache lines have their 16-byte
/// chunks swizzled, and others lie an odd number of chunks apart. Such padding makes `cp.async` read 3% slower.
struct SharedRows {
  static constexpr int kChunkBytes = 16;
  static constexpr int kLineChunks = 8;
  static constexpr int kLineBytes = kLineChunks * kChunkBytes;

  int rows;
  int columns;  ///< a multiple of 16
  int element_bytes;

  constexpr int chunks_per_row() const { return columns * element_bytes / kChunkBytes; }
  constexpr bool is_swizzled() const { return chunks_per_row() % kLineChunks == 0; }
  constexpr int pitch_bytes() const { return (is_swizzled() ? chunks_per_row() : chunks_per_row() | 1) * kChunkBytes; }
  constexpr int bytes() const { return rows * pitch_bytes(); }
  constexpr int byte_offset(u32 row, u32 byte) const {
    if (!is_swizzled()) return row * pitch_bytes() + byte;
    return row * pitch_bytes() + byte / kLineBytes * kLineBytes + (byte % kLineBytes ^ row % kLineChunks * kChunkBytes);
  }
  constexpr int offset(int row, int column) const { return byte_offset(row, column * element_bytes); }
};

/// What sm80/attention.cu is compiled for, and the shared memory that follows from it.
struct MmaSyncConfig {
  static constexpr int kMmaSide = 16;  ///< mma's M and K

  Operands operands;
  int tile_m;  ///< packed query rows in a CTA
  int tile_n;  ///< keys in a stage
  int stages;
  int key_warps;     ///< warps that share out the keys of a stage
  int column_warps;  ///< warps that share out the columns of Q and K, and those of V and O
  int cluster;       ///< splits that merge through distributed shared memory
  bool direct;       ///< each element of O has one warp and one split, so nothing is merged

  /// Two share each fragment of K and V, which halves the reads of shared memory.
  constexpr int warp_row_tiles() const { return tile_m > 64 && o_columns() <= 128 ? 2 : 1; }
  constexpr int warp_rows() const { return warp_row_tiles() * kMmaSide; }
  constexpr int row_warps() const { return ceil_div(tile_m, warp_rows()); }
  constexpr int warps() const { return row_warps() * column_warps * key_warps; }
  constexpr int threads() const { return warps() * kWarpThreads; }
  constexpr int warp_keys() const { return tile_n / key_warps; }
  constexpr int q_columns() const { return align_up(operands.hd, column_warps * kMmaSide); }
  constexpr int o_columns() const { return align_up(operands.hdv, column_warps * kMmaSide); }

  constexpr SharedRows q() const { return {row_warps() * warp_rows(), q_columns(), bytes_of(operands.element)}; }
  constexpr SharedRows k() const { return {tile_n, q_columns(), bytes_of(operands.kv_element)}; }
  constexpr SharedRows v() const {
    if (operands.shared_kv) return k();
    const int bytes = k().element_bytes;
    return operands.v_transposed ? SharedRows{o_columns(), tile_n, bytes} : SharedRows{tile_n, o_columns(), bytes};
  }
  /// Within a stage, which starts with K.
  constexpr int v_offset() const { return operands.shared_kv ? 0 : k().bytes(); }
  constexpr int stage_bytes() const { return v_offset() + v().bytes(); }
  constexpr int q_offset() const { return stages * stage_bytes(); }
  /// Where a warp leaves its part of the scores, in fp32, for the other column warps.
  constexpr int exchange_offset(int warp) const {
    return q_offset() + q().bytes() + (column_warps > 1 ? warp * warp_rows() * warp_keys() * 4 : 0);
  }

  constexpr MergeLayout merge() const {
    return {operands.hdv, tile_m, direct ? 0 : key_warps, cluster, threads(), exchange_offset(warps())};
  }
  constexpr int shared_bytes() const { return merge().shared_bytes(); }
};

}  // namespace fmha::abi
