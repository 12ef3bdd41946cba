#pragma once

#include "ptx/memory.cuh"
#include "sm80/config.cuh"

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
  /// `row_address(pass)` is where the thread's row of that pass starts; it is called for each pass in turn.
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
    u64 row = start + (first_row - kRowStep) * row_bytes;
    copy(matrix, rows, columns, [&](int) { return row += kRowStep * row_bytes; });
  }
};

FMHA_DEVICE void load_queries(const Params& params, const Share& share, SharedAddress to) {
  const Cover<kConfig.q()> cover;
  cover.copy(to, share.rows, kOperands.hd,
             [&](int pass) { return share.row_address(params.q, cover.first_row + pass * cover.kRowStep); });
}

/// The first `keys` rows of a stage of K or V, from key `first` on.
template <PaddedRows kMatrix>
FMHA_DEVICE void load_keys(const Params& params, const Share& share, SharedAddress to, const GlobalTensor& from,
                           int first, int keys, int columns) {
  const Cover<kMatrix> cover;
  if constexpr (kOperands.paged) {
    const u64 pages = params.page_table + i64{share.batch} * params.pages_per_sequence * sizeof(i32);
    u64 rows[cover.kPasses];  // all the look-ups are in flight at once
#pragma unroll
    for (int pass = 0; pass < cover.kPasses; ++pass) {
      const int key = first + least(cover.first_row + pass * cover.kRowStep, keys - 1);
      const int page = load_constant_word(pages + u32(params.page_size.quotient(key)) * sizeof(i32));
      rows[pass] = from.row_address(page, share.kv_head, params.page_size.remainder(key));
    }
    cover.copy(to, keys, columns, [&](int pass) { return rows[pass]; });
  } else {
    cover.copy(to, keys, columns, from.row_address(share.batch, share.kv_head, first), from.row_bytes);
  }
}

/// Starts the copy of a stage of K and V from `key` on, if the split reaches that far, and closes a group.
FMHA_DEVICE void load_stage(const Params& params, const Share& share, SharedAddress stage, int key) {
  if (const int keys = share.key_end - key; keys > 0) {
    load_keys<kConfig.k()>(params, share, stage, params.k, key, keys, kOperands.hd);
    const SharedAddress values = stage + kConfig.k().bytes();
    if constexpr (kOperands.v_transposed)
      Cover<kConfig.v()>().copy(values, kOperands.hdv, keys,
                                params.v.row_address(share.batch, share.kv_head, 0) + i64{key} * kElementBytes,
                                params.v.row_bytes);
    else
      load_keys<kConfig.v()>(params, share, values, params.v, key, keys, kOperands.hdv);
  }
  cp_async_commit();
}

/// The first copies of a transposed V may begin a few keys before the window, where there can be NaN.
/// For the whole block, once the first stage has landed.
FMHA_DEVICE void zero_values_before_window(const Share& share, SharedAddress stage) {
  if constexpr (kOperands.window && kOperands.v_transposed) {
    const int unseen = first_key_of(share.shape, 0) - share.key_begin;
    for (int row = threadIdx.x; row < kOperands.hdv; row += kConfig.threads())
      for (int key = 0; key < unseen; ++key)
        store_shared_zero16(stage + kConfig.k().bytes() + kConfig.v().offset(row, key));
    __syncthreads();
  }
}

}  // namespace fmha::decode
