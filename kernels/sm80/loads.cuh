#pragma once

#include "attention/pages.cuh"
#include "sm80/config.cuh"

namespace fmha::decode {

/// A row in global memory. One that is not wanted may hold NaN, and arrives as zeros.
struct SourceRow {
  u64 address;
  bool wanted;
};

/// How the block's threads cover a matrix, 16 bytes each: a thread keeps its column and steps down the rows. A row
/// that is longer than a warp's reach goes in strips of a cache line.
template <PaddedRows kMatrix>
struct Cover {
  static constexpr int kChunkBytes = PaddedRows::kChunkBytes;
  static constexpr int kRowBytes = kMatrix.chunks_per_row() * kChunkBytes;

  static constexpr int lanes_per_row() {
    constexpr int kLineBytes = 128;
    int lanes = 1;
    while (lanes < kMatrix.chunks_per_row()) lanes *= 2;
    return lanes <= kWarpThreads ? lanes : kLineBytes / kChunkBytes;
  }
  static constexpr int kStripBytes = lanes_per_row() * kChunkBytes;
  static constexpr int kRowStep = kConfig.threads() / lanes_per_row();
  static constexpr int kPasses = divide_up(kMatrix.rows, kRowStep);

  int first_row = threadIdx.x / lanes_per_row();
  int first_byte = threadIdx.x % lanes_per_row() * kChunkBytes;

  FMHA_DEVICE int row_of(int pass) const { return first_row + pass * kRowStep; }

  /// Copies the first `columns` of each row and zeroes the rest. It calls `source_of(pass)` for each pass in turn.
  template <class SourceOf>
  FMHA_DEVICE void copy(SharedAddress matrix, int columns, SourceOf source_of) const {
    if (kStripBytes > kRowBytes && first_byte >= kRowBytes) return;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (kMatrix.rows % kRowStep != 0 && row_of(pass) >= kMatrix.rows) break;
      const SourceRow source = source_of(pass);
#pragma unroll
      for (int strip = 0; strip < kRowBytes; strip += kStripBytes) {
        const int byte = first_byte + strip;
        if (strip + kStripBytes > kRowBytes && byte >= kRowBytes) break;
        const int bytes = least(greatest(columns * kMatrix.element_bytes - byte, 0), kChunkBytes);
        cp_async_16(matrix + kMatrix.offset(row_of(pass), 0) + byte, source.address + byte, source.wanted ? bytes : 0);
      }
    }
  }

  /// The same, from `rows` rows that are evenly spaced.
  FMHA_DEVICE void copy(SharedAddress matrix, int rows, int columns, u64 start, i64 row_bytes) const {
    u64 row = start + (first_row - kRowStep) * row_bytes;
    copy(matrix, columns, [&](int pass) { return SourceRow{row += kRowStep * row_bytes, row_of(pass) < rows}; });
  }
};

FMHA_DEVICE void load_queries(const Params& params, const Share& share, SharedAddress to) {
  const Cover<kConfig.q()> cover;
  cover.copy(to, kOperands.hd, [&](int pass) {
    return SourceRow{share.row_address(params.q, cover.row_of(pass)), cover.row_of(pass) < share.rows};
  });
}

/// A stage of K or V, from slot `first` on.
template <PaddedRows kMatrix>
FMHA_DEVICE void load_keys(const Params& params, const Share& share, SharedAddress to, const GlobalTensor& from,
                           int first, int columns) {
  const Cover<kMatrix> cover;
  if constexpr (kOperands.paged || kOperands.lists) {
    SourceRow rows[cover.kPasses];  // all the look-ups are in flight at once
#pragma unroll
    for (int pass = 0; pass < cover.kPasses; ++pass) {
      const int key = share.key_in(first + cover.row_of(pass));
      const KeyPlace place = place_of(params.pages, share.batch, greatest(key, 0));
      rows[pass] = {from.row_address(place.page, share.kv_head, place.row), key != kNoKey};
    }
    cover.copy(to, columns, [&](int pass) { return rows[pass]; });
  } else {
    cover.copy(to, share.key_end - first, columns, from.row_address(share.batch, share.kv_head, first), from.row_bytes);
  }
}

/// Starts the copy of a stage of K and V from `key` on, if the split reaches that far, and closes a group.
FMHA_DEVICE void load_stage(const Params& params, const Share& share, SharedAddress stage, int key) {
  constexpr PaddedRows kV = kConfig.v();
  if (key < share.key_end) {
    load_keys<kConfig.k()>(params, share, stage, params.k, key, kOperands.hd);
    const SharedAddress values = stage + kConfig.v_offset();
    if constexpr (kOperands.v_transposed)
      Cover<kV>().copy(values, kOperands.hdv, share.key_end - key,
                       params.v.row_address(share.batch, share.kv_head, 0) + i64{key} * kV.element_bytes,
                       params.v.row_bytes);
    else if constexpr (!kOperands.shared_kv)
      load_keys<kV>(params, share, values, params.v, key, kOperands.hdv);
  }
  cp_async_commit();
}

/// The first copies of a transposed V may begin a few keys before the window, where there can be NaN.
/// For the whole block, once the first stage has landed.
FMHA_DEVICE void zero_values_before_window(const Share& share, SharedAddress stage) {
  if constexpr (kOperands.window && kOperands.v_transposed) {
    constexpr PaddedRows kV = kConfig.v();
    const int unseen_bytes = (first_key_of(share.shape, 0) - share.key_begin) * kV.element_bytes;
    for (int row = threadIdx.x; row < kOperands.hdv; row += kConfig.threads())
      for (int byte = 0; byte < unseen_bytes; ++byte)
        store_shared_zero_byte(stage + kConfig.v_offset() + kV.offset(row, 0) + byte);
    __syncthreads();
  }
}

}  // namespace fmha::decode
