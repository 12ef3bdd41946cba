#pragma once

#include "ptx/memory.cuh"
#include "sm90/decode/config.cuh"

namespace fmha::decode {

/// How the block's threads cover a matrix, 16 bytes each: a thread keeps its column and steps down the rows.
template <PaddedRows kMatrix>
struct Cover {
  static constexpr int lanes_per_row() {
    int lanes = 1;
    while (lanes < kMatrix.chunks_per_row()) lanes *= 2;
    return lanes;
  }
  static constexpr int kRowStep = kConfig.threads() / lanes_per_row();
  static constexpr int kPasses = divide_up(kMatrix.rows, kRowStep);

  int first_row = threadIdx.x / lanes_per_row();
  int column = threadIdx.x % lanes_per_row() * PaddedRows::kChunkColumns;

  /// Copies the part of the matrix within `rows` by `columns` and zeroes the rest, which may be NaN in memory.
  /// `row_address(pass)` is where the thread's row of that pass starts.
  template <class RowAddress>
  FMHA_DEVICE void copy(SharedAddress matrix, int rows, int columns, RowAddress row_address) const {
    if (lanes_per_row() != kMatrix.chunks_per_row() && column >= kMatrix.columns) return;
    const int bytes = least(greatest(columns - column, 0), PaddedRows::kChunkColumns) * kElementBytes;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int row = first_row + pass * kRowStep;
      if (kMatrix.rows % kRowStep == 0 || row < kMatrix.rows)
        cp_async_16(matrix + kMatrix.offset(row, column), row_address(pass) + column * kElementBytes,
                    row < rows ? bytes : 0);
    }
  }

  /// The same, from rows that are evenly spaced.
  FMHA_DEVICE void copy(SharedAddress matrix, int rows, int columns, u64 start, i64 row_bytes) const {
    const u64 first = start + first_row * row_bytes;
    copy(matrix, rows, columns, [&](int pass) { return first + pass * kRowStep * row_bytes; });
  }
};

FMHA_DEVICE void load_queries(const Params& params, const Share& share, SharedAddress to) {
  const Cover<kConfig.q()> cover;
  cover.copy(to, share.rows, kOperands.hd, [&](int pass) {
    return share.row_address(params.q, params.shape, cover.first_row + pass * cover.kRowStep);
  });
}

/// Starts the copy of a stage of K and V from `key` on, if the split reaches that far, and closes a group.
FMHA_DEVICE void load_stage(const Params& params, const Share& share, SharedAddress stage, int key) {
  if (const int keys = share.key_end - key; keys > 0) {
    Cover<kConfig.k()>().copy(stage, keys, kOperands.hd, params.k.row_address(share.batch, share.kv_head, key),
                              params.k.row_bytes);
    const SharedAddress values = stage + kConfig.k().bytes();
    if constexpr (kOperands.v_transposed)
      Cover<kConfig.v()>().copy(values, kOperands.hdv, keys,
                                params.v.row_address(share.batch, share.kv_head, 0) + i64{key} * kElementBytes,
                                params.v.row_bytes);
    else
      Cover<kConfig.v()>().copy(values, keys, kOperands.hdv, params.v.row_address(share.batch, share.kv_head, key),
                                params.v.row_bytes);
  }
  cp_async_commit();
}

}  // namespace fmha::decode
