#pragma once

#include "attention/pages.cuh"
#include "sm80/config.cuh"
#include "sm80/packed_loads.cuh"

namespace fmha::decode {

/// A row in global memory. One that is not wanted may hold NaN, and arrives as zeros.
struct SourceRow {
  u64 address;
  bool wanted;
};

/// How the CTA's threads cover a matrix, 16 bytes each: a thread keeps its column and steps down the rows. A row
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
  static constexpr int kPasses = ceil_div(kMatrix.rows, kRowStep);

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
        const int bytes = min(max(columns * kMatrix.element_bytes - byte, 0), kChunkBytes);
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

FMHA_DEVICE void load_queries(const Params& params, const Split& split, SharedAddress to) {
  const Cover<kConfig.q()> cover;
  cover.copy(to, kOperands.hd, [&](int pass) {
    return SourceRow{split.row_address(params.q, cover.row_of(pass)), cover.row_of(pass) < split.rows};
  });
}

/// Finds the rows of each stage of K or V in a paged cache or under top-k, as indices from the KV head's first row. It
/// works a stage ahead, so that no copy waits for it, and each lane looks up a few of its warp's rows.
template <SharedRows kMatrix>
class RowFinder {
 public:
  using Rows = Cover<kMatrix>;
  using Found = Registers<int, Rows::kPasses>;  ///< kNoKey for none

  FMHA_DEVICE RowFinder(const Params& params, const Split& split) : params_(params), split_(split) {
    look_up(split.key_begin);
  }

  /// For the stage from `first` on. Call it before the copies: behind them, an answer comes only after their bytes.
  FMHA_DEVICE Found next(int first) {
    Found found;
#pragma unroll
    for (int pass = 0; pass < Rows::kPasses; ++pass) {
      const int index = pass * kWarpRows;
      const KeyPlace place = places_[index / kWarpThreads];
      const int row =
          kOperands.paged && place.row != kNoKey ? place.page * params_.pages.size.value + place.row : place.row;
      found[pass] = from_lane(row, index % kWarpThreads + lane_index() / Rows::lanes_per_row());
    }
    look_up(split_.skips.skip_from(first + kConfig.tile_n));
    return found;
  }

 private:
  static constexpr int kWarpRows = kWarpThreads / Rows::lanes_per_row();  ///< in one pass
  static constexpr int kLookUps = ceil_div(Rows::kPasses * kWarpRows, kWarpThreads);

  FMHA_DEVICE void look_up(int first) {
#pragma unroll
    for (int i = 0; i < kLookUps; ++i) {
      const u32 index = i * kWarpThreads + lane_index();
      const int row = index / kWarpRows * Rows::kRowStep + threadIdx.x / kWarpThreads * kWarpRows + index % kWarpRows;
      const int key = row < kMatrix.rows ? split_.key_in(first + row) : kNoKey;
      places_[i] = place_of(params_.pages, split_.batch, max(key, 0));
      if (key == kNoKey) places_[i].row = kNoKey;
    }
  }

  const Params& params_;
  const Split& split_;
  Registers<KeyPlace, kLookUps> places_;
};

class StageLoader {
 public:
  FMHA_DEVICE StageLoader(const Params& params, const Split& split)
      : params_(params), split_(split), key_rows_(params, split), value_rows_(params, split) {}

  /// Starts the copy of the next stage of K and V, from `key` on, if the split reaches that far; and closes a group.
  FMHA_DEVICE void load(SharedAddress stage, int key) {
    if (key < split_.key_end) {
      if constexpr (kOperands.paged || kOperands.topk)
        load_scattered(stage, key);
      else
        load_contiguous(stage, key);
    }
    cp_async_commit();
  }

  /// A plain cache lands ready for use.
  FMHA_DEVICE void unpack(SharedAddress /*stage*/, int /*key*/) const {}

 private:
  static constexpr SharedRows kK = kConfig.k(), kV = kConfig.v();

  FMHA_DEVICE void load_contiguous(SharedAddress stage, int key) const {
    const auto row = [&](const GlobalTensor& of, int index) {
      return of.row_address(split_.batch, split_.kv_head, index);
    };
    const int keys = split_.key_end - key;
    const SharedAddress values = stage + kConfig.v_offset();
    Cover<kK>().copy(stage, keys, kOperands.hd, row(params_.k, key), params_.k.row_bytes);
    if constexpr (kOperands.v_transposed)
      Cover<kV>().copy(values, kOperands.hdv, keys, row(params_.v, 0) + i64{key} * kV.element_bytes,
                       params_.v.row_bytes);
    else if constexpr (!kOperands.shared_kv)
      Cover<kV>().copy(values, keys, kOperands.hdv, row(params_.v, key), params_.v.row_bytes);
  }

  FMHA_DEVICE void load_scattered(SharedAddress stage, int key) {
    const auto keys = key_rows_.next(key);
    if constexpr (Cover<kK>::lanes_per_row() == Cover<kV>::lanes_per_row())
      gather_both(stage, keys, keys);
    else
      gather_both(stage, keys, value_rows_.next(key));
  }

  template <class KeyRows, class ValueRows>
  FMHA_DEVICE void gather_both(SharedAddress stage, const KeyRows& keys, const ValueRows& values) const {
    gather<kK>(stage, params_.k, kOperands.hd, keys);
    if constexpr (!kOperands.shared_kv) gather<kV>(stage + kConfig.v_offset(), params_.v, kOperands.hdv, values);
  }

  template <SharedRows kMatrix, class Found>
  FMHA_DEVICE void gather(SharedAddress to, const GlobalTensor& from, int columns, const Found& rows) const {
    const u64 first = from.row_address(kOperands.paged ? 0 : split_.batch, split_.kv_head, 0);
    Cover<kMatrix>().copy(to, columns, [&](int pass) {
      return SourceRow{first + u64{u32(max(rows[pass], 0))} * u32(from.row_bytes), rows[pass] != kNoKey};
    });
  }

  const Params& params_;
  const Split& split_;
  // Unused, and so no code, unless the rows are scattered:
  RowFinder<kK> key_rows_;
  RowFinder<kV> value_rows_;
};

FMHA_DEVICE auto make_stage_loader(const Params& params, const Split& split) {
  if constexpr (kOperands.is_packed())
    return PackedStageLoader(params, split);
  else
    return StageLoader(params, split);
}

/// The first copies of a transposed V may begin a few keys before the window, where there can be NaN.
/// For the whole CTA, once the first stage has landed.
FMHA_DEVICE void zero_values_before_window(const Split& split, SharedAddress stage) {
  if constexpr (kOperands.window && kOperands.v_transposed) {
    constexpr SharedRows kV = kConfig.v();
    const int unseen_bytes = (first_key_of(split.shape, 0) - split.key_begin) * kV.element_bytes;
    for (int row = threadIdx.x; row < kOperands.hdv; row += kConfig.threads())
      for (int byte = 0; byte < unseen_bytes; ++byte)
        store_shared_zero_byte(stage + kConfig.v_offset() + kV.byte_offset(row, byte));
    __syncthreads();
  }
}

}  // namespace fmha::decode
