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
template <SharedRows kMatrix>
struct Cover {
  static constexpr int kChunkBytes = SharedRows::kChunkBytes;
  static constexpr int kRowBytes = kMatrix.chunks_per_row() * kChunkBytes;

  static constexpr int lanes_per_row() {
    int lanes = 1;
    while (lanes < kMatrix.chunks_per_row()) lanes *= 2;
    return lanes <= kWarpThreads ? lanes : SharedRows::kLineChunks;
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
        cp_async_16(matrix + kMatrix.byte_offset(row_of(pass), byte), source.address + byte, source.wanted ? bytes : 0);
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

/// Copies the stages of K or V, one after the other. Pages and listed keys are looked up a stage early, so that no copy
/// waits for them; each lane looks up a few of its warp's rows.
template <SharedRows kMatrix>
class KeyLoader {
 public:
  FMHA_DEVICE KeyLoader(const Params& params, const Share& share) : params_(params), share_(share) {
    look_up(share.key_begin);
  }

  FMHA_DEVICE void load(SharedAddress to, const GlobalTensor& from, int first, int columns) {
    if constexpr (kLooksUp) {
      Registers<u64, kLookUps> addresses;  // 0 for none
#pragma unroll
      for (int i = 0; i < kLookUps; ++i)
        addresses[i] = places_[i].row == kNoKey ? 0 : from.row_address(places_[i].page, share_.kv_head, places_[i].row);
      SourceRow rows[Rows::kPasses];
#pragma unroll
      for (int pass = 0; pass < Rows::kPasses; ++pass) {
        const int index = pass * kWarpRows;
        const u64 address =
            from_lane(addresses[index / kWarpThreads], index % kWarpThreads + cover_.first_row % kWarpRows);
        rows[pass] = {address != 0 ? address : from.address, address != 0};
      }
      look_up(first + kConfig.tile_n);  // behind the copies, its answer would come only after their bytes
      cover_.copy(to, columns, [&](int pass) { return rows[pass]; });
    } else {
      cover_.copy(to, share_.key_end - first, columns, from.row_address(share_.batch, share_.kv_head, first),
                  from.row_bytes);
    }
  }

 private:
  using Rows = Cover<kMatrix>;
  static constexpr bool kLooksUp = kOperands.paged || kOperands.lists;
  static constexpr int kWarpRows = kWarpThreads / Rows::lanes_per_row();  ///< in one pass
  static constexpr int kLookUps = divide_up(Rows::kPasses * kWarpRows, kWarpThreads);

  FMHA_DEVICE void look_up(int first) {
#pragma unroll
    for (int i = 0; kLooksUp && i < kLookUps; ++i) {
      const u32 index = i * kWarpThreads + lane_index();
      const int row = index / kWarpRows * Rows::kRowStep + threadIdx.x / kWarpThreads * kWarpRows + index % kWarpRows;
      const int key = row < kMatrix.rows ? share_.key_in(first + row) : kNoKey;
      places_[i] = place_of(params_.pages, share_.batch, greatest(key, 0));
      if (key == kNoKey) places_[i].row = kNoKey;
    }
  }

  const Params& params_;
  const Share& share_;
  Rows cover_;
  Registers<KeyPlace, kLookUps> places_;
};

class StageLoader {
 public:
  FMHA_DEVICE StageLoader(const Params& params, const Share& share)
      : params_(params), share_(share), keys_(params, share), values_(params, share) {}

  /// Starts the copy of the next stage of K and V, from `key` on, if the split reaches that far; and closes a group.
  FMHA_DEVICE void load(SharedAddress stage, int key) {
    if (key < share_.key_end) {
      keys_.load(stage, params_.k, key, kOperands.hd);
      const SharedAddress values = stage + kConfig.v_offset();
      if constexpr (kOperands.v_transposed)
        Cover<kV>().copy(values, kOperands.hdv, share_.key_end - key,
                         params_.v.row_address(share_.batch, share_.kv_head, 0) + i64{key} * kV.element_bytes,
                         params_.v.row_bytes);
      else if constexpr (!kOperands.shared_kv)
        values_.load(values, params_.v, key, kOperands.hdv);
    }
    cp_async_commit();
  }

 private:
  static constexpr SharedRows kV = kConfig.v();

  const Params& params_;
  const Share& share_;
  KeyLoader<kConfig.k()> keys_;
  KeyLoader<kV> values_;
};

/// The first copies of a transposed V may begin a few keys before the window, where there can be NaN.
/// For the whole block, once the first stage has landed.
FMHA_DEVICE void zero_values_before_window(const Share& share, SharedAddress stage) {
  if constexpr (kOperands.window && kOperands.v_transposed) {
    constexpr SharedRows kV = kConfig.v();
    const int unseen_bytes = (first_key_of(share.shape, 0) - share.key_begin) * kV.element_bytes;
    for (int row = threadIdx.x; row < kOperands.hdv; row += kConfig.threads())
      for (int byte = 0; byte < unseen_bytes; ++byte)
        store_shared_zero_byte(stage + kConfig.v_offset() + kV.byte_offset(row, byte));
    __syncthreads();
  }
}

}  // namespace fmha::decode
