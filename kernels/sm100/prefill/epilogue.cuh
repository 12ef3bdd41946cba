#pragma once

#include "abi/clipped_box.hpp"
#include "attention/logits.cuh"
#include "attention/scales.cuh"
#include "sm100/prefill/buffers.cuh"
#include "sm100/stages.cuh"

namespace fmha::prefill {

/// A warp that writes 32 rows of each Q subtile, with a row in each thread. The next tile's first P V waits for O's
/// columns, so all of O moves into registers before any of it waits for memory.
class Epilogue {
 public:
  FMHA_DEVICE Epilogue(const Params& params, const TensorMap& o_map, int warp)
      : params_(params), o_map_(o_map), tmem_(buffers_.tmem().quarter_of(warp)), warp_(warp) {}

  FMHA_DEVICE void run() const {
    for (u32 turn = 0;; ++turn) {
      const Tile tile = buffers_.pop_tile(turn);
      if (!tile.valid()) break;
#pragma unroll 1
      for (int subtile = 0; subtile < kLayout.subtiles; ++subtile) {
        if (kLayout.has_splits && tile.is_split())
          hand_in(tile, subtile, turn % 2);
        else
          store(tile, subtile, turn % 2);
      }
    }
    await_staging();
  }

 private:
  static constexpr int kVectorColumns = sizeof(Words4) / kElementBytes;
  static constexpr int kVectors = kOperands.hdv / kVectorColumns;
  static constexpr int kChunkColumns =
      kLayout.has_splits || kConfig.staged_panels == 0 ? 8 : 16;  ///< which the registers hold beside all of O
  using Row = Registers<Words4, kVectors>;

  FMHA_DEVICE int row() const { return warp_ * kWarpThreads + lane_index_afresh(); }

  FMHA_DEVICE RowTotal take_total(int subtile, u32 parity) const {
    buffers_.signal(Config::kTotalsFull, subtile).wait(parity);
    const Words2 words = load_shared_two_words(buffers_.total(subtile, row()));
    arrive_as_warp(buffers_.signal(Config::kTotalsEmpty, subtile));
    RowTotal total = RowTotal::of(__uint_as_float(words[0]), __uint_as_float(words[1]));
    total.inverse_sum *= load_scale(params_.shape, kScaleOfV);
    return total;
  }

  /// Calls `take(column, values)` for each 8 columns of O, times `factor`, and then gives the columns back.
  template <class Take>
  FMHA_DEVICE void drain(int subtile, u32 parity, float factor, Take take) const {
    buffers_.signal(Config::kOutputFull, subtile).wait(parity);
    tcgen05_fence_after_sync();
#pragma unroll
    for (int first = 0; first < kOperands.hdv; first += kChunkColumns) {
      auto chunk = load_columns<kChunkColumns>(tmem_.column(kConfig.output_column(subtile) + first));
      if (first + kChunkColumns >= kOperands.hdv) hand_to_issuer(buffers_.signal(Config::kOutputEmpty, subtile));
#pragma unroll
      for (int i = 0; i < kChunkColumns; i += 2) {
        const FloatPair scaled = FloatPair{chunk[i], chunk[i + 1]} * FloatPair::both(factor);
        chunk[i] = scaled.low;
        chunk[i + 1] = scaled.high;
      }
#pragma unroll
      for (int i = 0; i < kChunkColumns; i += kVectorColumns)
        if (first + i < kOperands.hdv) take(first + i, &chunk[i]);
    }
  }

  FMHA_DEVICE void store(const Tile& tile, int index, u32 parity) const {
    const QSubtile subtile = subtile_of(tile, index, buffers_.rank);
    const RowTotal total = with_sink(take_total(index, parity), params_.shape, subtile.head_of(row()));
    const bool wanted = subtile.has_row(row(), shape_of(params_, tile.batch));
    if (wanted) store_global(subtile.row_address(params_.outputs.lse, row()), total.log2_sum * kLn2);

    Row output;
    drain(index, parity, total.inverse_sum,
          [&](int column, const float* values) { output[column / kVectorColumns] = sm100::rounded(values); });
    if constexpr (kConfig.staged_panels > 0) {
      store_staged(subtile, output);
    } else if (wanted) {
#pragma unroll
      for (int vector = 0; vector < kVectors; ++vector)
        store_global(subtile.row_address(params_.outputs.o, row()) + vector * sizeof(Words4), output[vector]);
    }
  }

  FMHA_DEVICE void store_staged(const QSubtile& subtile, const Row& output) const {
    constexpr Panels kStaging = kConfig.staging();
    const SharedAddress staging = buffers_.staging(warp_);
    BoxCorner at = corner_of(subtile);
#pragma unroll
    for (int first = 0; first < kOperands.hdv; first += kStaging.columns) {
      const int columns = min(kStaging.columns, kOperands.hdv - first);
      await_staging();
#pragma unroll
      for (int column = 0; column < columns; column += kVectorColumns)
        store_shared(staging + kStaging.offset(lane_index_afresh(), column), output[(first + column) / kVectorColumns]);
      fence_proxy_async();
      __syncwarp();
      if (elect_one()) {
#pragma unroll
        for (int column = 0; column < columns; column += Panels::kColumns) {
          at[0] = first + column;
          tma_store(o_map_, at, staging + kStaging.column_offset(column));
        }
        tma_commit_stores();
      }
    }
  }

  /// Before the staging is written again, and before the CTA ends.
  FMHA_DEVICE static void await_staging() {
    if constexpr (kConfig.staged_panels > 0) {
      tma_wait_stores_read();
      __syncwarp();
    }
  }

  /// In a ragged batch the box is clipped to the sequence's queries.
  FMHA_DEVICE BoxCorner corner_of(const QSubtile& subtile) const {
    const int head = subtile.head_of(warp_ * kWarpThreads), position = subtile.position_of(warp_ * kWarpThreads);
    if constexpr (!kOperands.ragged) return {0, head, position, subtile.batch};
    const auto box = ClippedBox::of(subtile.batch * params_.shape.queries + position, kConfig.staged_positions(), 0,
                                    shape_of(params_, subtile.batch).queries - position);
    return {0, head, box.row, box.origin + kConfig.staged_positions()};
  }

  /// Leaves a split's result for sm100/prefill_merge.cu.
  FMHA_DEVICE void hand_in(const Tile& tile, int index, u32 parity) const {
    const QSubtile subtile = subtile_of(tile, index, buffers_.rank);
    const bool wanted = subtile.has_row(row(), shape_of(params_, tile.batch));
    const int cluster_warp = (index * kLayout.cluster + buffers_.rank) * kWarpgroupWarps + warp_;
    const PartialRow partial(params_, tile.split, cluster_warp, lane_index_afresh());
    const auto put = [&](int vector, const Floats4& values) {
      if (wanted) store_global(partial.address_of(vector), values);
    };
    const RowTotal total = take_total(index, parity);
    put(kConfig.log_sum_vector(), {total.log2_sum});
    drain(index, parity, total.inverse_sum, [&](int column, const float* values) {
      put(column / 4, {values[0], values[1], values[2], values[3]});
      put(column / 4 + 1, {values[4], values[5], values[6], values[7]});
    });
  }

  const Params& params_;
  const TensorMap& o_map_;
  Buffers buffers_;
  TmemAddress tmem_;
  int warp_;  ///< in its warpgroup
};

}  // namespace fmha::prefill
