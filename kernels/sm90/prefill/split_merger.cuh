#pragma once

#include "attention/store_rows.cuh"
#include "sm90/prefill/operands.cuh"

namespace fmha::prefill {

/// Merges one warp's rows over the splits of a tile, through global memory. The warp that finishes last does it,
/// so none waits for another, unless a launch of its own does. It has `kInFlight` splits of a chunk on their way at
/// once.
template <int kChunkColumns, int kInFlight>
class SplitMerger {
 public:
  /// `warp` counts among the cluster's consumers.
  FMHA_DEVICE SplitMerger(const Params& params, int split, int warp) : params_(params), split_(split), warp_(warp) {}

  FMHA_DEVICE bool has_rows(const QSubtile& subtile) const {
    return subtile.has_row(first_row(), shape_of(params_, subtile.batch));
  }

  FMHA_DEVICE void merge(const QSubtile& subtile, const Output& output, const Totals& totals) const {
    hand_in(output, totals);
    if (kConfig.merges_apart || !arrive()) return;
#pragma unroll 1
    for (int column = 0; column < kOperands.hdv; column += kChunkColumns) merge_columns(subtile, column);
  }

  FMHA_DEVICE void merge_columns(const QSubtile& subtile, int column) const {
    PerRow<QuadLayout> reference{kNoKeyYet, kNoKeyYet}, sum{};
    Chunk chunk{};
    const int first = split_ - params_.splits.per_tile.remainder(split_);
    const int end = first + params_.splits.per_tile.value;
#pragma unroll 1
    for (int split = first; split < end; split += kInFlight) {
      Partial partials[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        partials[i] = i == 0 || split + i < end ? load(split + i, column) : Partial{{-kInfinity, -kInfinity}};
#pragma unroll
      for (const Partial& partial : partials) add(partial, chunk, reference, sum);
    }

#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) {
      const u32 in_subtile = first_row() + QuadLayout::row_in_warp(row);
      const RowTotal total =
          with_sink(RowTotal::of(sum[row], reference[row]), params_.shape, subtile.head_of(in_subtile));
      const bool wanted = subtile.has_row(in_subtile, shape_of(params_, subtile.batch));
      store_row<kOperands.output()>(subtile.row_address(params_.outputs.o, in_subtile) + column * kElementBytes,
                                    wanted ? kOperands.hdv - column : 0, chunk, row, total.inverse_sum);
      if (wanted && column == 0 && QuadLayout::quad_lane() == 0)
        store_global(subtile.row_address(params_.outputs.lse, in_subtile), total.log2_sum * kLn2);
    }
  }

 private:
  static constexpr int kLogSums = kConfig.partial_vectors() - 1;
  static constexpr int kChunkVectors = kChunkColumns / 8;
  using Chunk = Registers<float, kChunkColumns / 2>;

  /// One split's result for a chunk of columns.
  struct Partial {
    Floats4 log_sums;
    Registers<Floats4, kChunkVectors> values;
  };

  FMHA_DEVICE u32 first_row() const { return warp_ % kWarpgroupWarps * QuadLayout::kWarpRows; }

  FMHA_DEVICE u64 address(int split, int vector) const {
    return params_.partials + i64{split * kConfig.cluster_warps() + warp_} * kConfig.partial_bytes() +
           lane_index() * sizeof(Floats4) + vector * kWarpThreads * sizeof(Floats4);
  }

  FMHA_DEVICE void hand_in(const Output& output, const Totals& totals) const {
#pragma unroll
    for (int vector = 0; vector < kLogSums; ++vector) {
      Floats4 values;
#pragma unroll
      for (int i = 0; i < 4; ++i) values[i] = output[4 * vector + i] * totals[QuadLayout::row_of(i)].inverse_sum;
      store_global(address(split_, vector), values);
    }
    store_global(address(split_, kLogSums), Floats4{totals[0].log2_sum, totals[1].log2_sum});
  }

  FMHA_DEVICE bool arrive() const {
    const u32 last = params_.splits.per_tile.value - 1;
    const int counter = params_.splits.per_tile.quotient(split_) * kConfig.cluster_warps() + warp_;
    __syncwarp();
    const bool is_last =
        lane_index() == 0 && draw_ticket_ordered(params_.arrivals + counter * sizeof(u32), last) == last;
    __syncwarp();
    return any_lane(is_last);
  }

  FMHA_DEVICE Partial load(int split, int column) const {
    Partial partial{.log_sums = load_global_floats(address(split, kLogSums))};
#pragma unroll
    for (int vector = 0; vector < kChunkVectors; ++vector)
      if (kLogSums % kChunkVectors == 0 || column / 8 + vector < kLogSums)
        partial.values[vector] = load_global_floats(address(split, column / 8 + vector));
    return partial;
  }

  FMHA_DEVICE static void add(const Partial& partial, Chunk& chunk, PerRow<QuadLayout>& reference,
                              PerRow<QuadLayout>& sum) {
    PerRow<QuadLayout> correction, weight;
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) {
      const float raised = fmaxf(reference[row], partial.log_sums[row]);
      correction[row] = ex2(reference[row] - raised);
      weight[row] = ex2(partial.log_sums[row] - raised);
      reference[row] = raised;
      sum[row] = fmaf(sum[row], correction[row], weight[row]);
    }
#pragma unroll
    for (int i = 0; i < kChunkColumns / 2; ++i) {
      const int row = QuadLayout::row_of(i);
      chunk[i] = fmaf(partial.values[i / 4][i % 4], weight[row], chunk[i] * correction[row]);
    }
  }

  const Params& params_;
  int split_;
  int warp_;  ///< among the cluster's consumers
};

}  // namespace fmha::prefill
