#pragma once

#include "attention/store_rows.cuh"
#include "sm90/prefill/merged_chunk.cuh"

namespace fmha::prefill {

/// Merges one warp's rows over the splits of a tile, through global memory. The warp that finishes last does it,
/// so none waits for another, unless a launch of its own does. It has `kInFlight` splits of a chunk on their way at
/// once.
template <int kChunkColumns, int kInFlight>
class SplitMerger {
 public:
  using Partial = PartialChunk<kChunkColumns>;
  using Merged = MergedChunk<kChunkColumns>;

  /// `warp` counts among the cluster's consumers.
  FMHA_DEVICE SplitMerger(const Params& params, int warp) : params_(params), warp_(warp) {}

  FMHA_DEVICE bool has_rows(const QSubtile& subtile) const {
    return subtile.has_row(first_row(), shape_of(params_, subtile.batch));
  }

  FMHA_DEVICE void merge(int split, const QSubtile& subtile, const Output& output, const Totals& totals) const {
    hand_in(split, output, totals);
    if (kConfig.merges_apart || !arrive(split)) return;
#pragma unroll 1
    for (int column = 0; column < kOperands.hdv; column += kChunkColumns) {
      Merged merged;
      const int first = split - params_.splits.per_tile.remainder(split);
      const int end = first + params_.splits.per_tile.value;
#pragma unroll 1
      for (int next = first; next < end; next += kInFlight) add_splits(merged, next, end, column);
      store(subtile, column, merged);
    }
  }

  /// One trip to the L2.
  FMHA_DEVICE void add_splits(Merged& merged, int first, int end, int column) const {
    Partial partials[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      partials[i] = i == 0 || first + i < end ? load(first + i, column) : Partial{{-kInfinity, -kInfinity}};
#pragma unroll
    for (const Partial& partial : partials) merged.add(partial);
  }

  FMHA_DEVICE void store(const QSubtile& subtile, int column, const Merged& merged) const {
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) {
      const u32 in_subtile = first_row() + QuadLayout::row_in_warp(row);
      const RowTotal total = with_sink(merged.total(row), params_.shape, subtile.head_of(in_subtile));
      const bool wanted = subtile.has_row(in_subtile, shape_of(params_, subtile.batch));
      store_row<kOperands.output()>(subtile.row_address(params_.outputs.o, in_subtile) + column * kElementBytes,
                                    wanted ? kOperands.hdv - column : 0, merged.values, row, total.inverse_sum);
      if (wanted && column == 0 && QuadLayout::quad_lane() == 0)
        store_global(subtile.row_address(params_.outputs.lse, in_subtile), total.log2_sum * kLn2);
    }
  }

 private:
  static constexpr int kLogSums = kConfig.partial_vectors() - 1;

  FMHA_DEVICE u32 first_row() const { return warp_ % kWarpgroupWarps * QuadLayout::kWarpRows; }

  FMHA_DEVICE u64 address(int split, int vector) const {
    return params_.partials + i64{split * kConfig.cluster_warps() + warp_} * kConfig.partial_bytes() +
           lane_index() * sizeof(Floats4) + vector * kWarpThreads * sizeof(Floats4);
  }

  FMHA_DEVICE void hand_in(int split, const Output& output, const Totals& totals) const {
#pragma unroll
    for (int vector = 0; vector < kLogSums; ++vector)
      store_global(address(split, vector), divided_vector(output, vector, totals));
    store_global(address(split, kLogSums), log_sums_of(totals));
  }

  FMHA_DEVICE bool arrive(int split) const {
    const u32 last = params_.splits.per_tile.value - 1;
    const int counter = params_.splits.per_tile.quotient(split) * kConfig.cluster_warps() + warp_;
    __syncwarp();
    const bool is_last =
        lane_index() == 0 && draw_ticket_ordered(params_.arrivals + counter * sizeof(u32), last) == last;
    __syncwarp();
    return any_lane(is_last);
  }

  FMHA_DEVICE Partial load(int split, int column) const {
    Partial partial{.log_sums = load_global_floats(address(split, kLogSums))};
#pragma unroll
    for (int vector = 0; vector < Partial::kVectors; ++vector)
      if (kLogSums % Partial::kVectors == 0 || column / 8 + vector < kLogSums)
        partial.values[vector] = load_global_floats(address(split, column / 8 + vector));
    return partial;
  }

  const Params& params_;
  int warp_;  ///< among the cluster's consumers
};

}  // namespace fmha::prefill
