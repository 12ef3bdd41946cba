#pragma once

#include "abi/clipped_box.hpp"
#include "attention/store_rows.cuh"
#include "ptx/tma.cuh"
#include "sm90/prefill/operands.cuh"

namespace fmha::prefill {

/// Writes one warp's 16 rows of each Q subtile. What fits goes through shared memory, so that TMA waits for the L2 and
/// the warp does not.
class Epilogue {
 public:
  FMHA_DEVICE Epilogue(const Params& params, const TensorMap& o_map, Shared shared, int consumer, int warp)
      : params_(params),
        o_map_(o_map),
        staging_(shared.base + kConfig.staging_offset(consumer * kWarpgroupWarps + warp)),
        first_row_(warp * QuadLayout::kWarpRows) {}

  FMHA_DEVICE u32 row_in_subtile(int row) const { return first_row_ + QuadLayout::row_in_warp(row); }

  FMHA_DEVICE void store(const QSubtile& subtile, const Output& output, Totals totals) const {
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row)
      totals[row] = with_sink(totals[row], params_.shape, subtile.head_of(row_in_subtile(row)));
    if constexpr (kStaging.columns > 0) store_staged(subtile, output, {totals[0].inverse_sum, totals[1].inverse_sum});
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) {
      const bool wanted = subtile.has_row(row_in_subtile(row), shape_of(params_, subtile.batch));
      store_row<kOperands.output(), kStaging.columns>(subtile.row_address(params_.outputs.o, row_in_subtile(row)),
                                                      wanted ? kOperands.hdv : 0, output, row, totals[row].inverse_sum);
      if (wanted && QuadLayout::quad_lane() == 0)
        store_global(subtile.row_address(params_.outputs.lse, row_in_subtile(row)), totals[row].log2_sum * kLn2);
    }
  }

  /// Before the staging is written again, and before the CTA ends.
  FMHA_DEVICE static void await_staging() {
    if constexpr (kStaging.columns > 0) {
      tma_wait_stores_read();
      __syncwarp();
    }
  }

 private:
  static constexpr Panels kStaging = kConfig.staging();
  static_assert(kStaging.columns == 0 || kLayout.subtile_rows % kLayout.pack == 0, "a warp's rows must be one box");

  /// In a ragged batch the box is clipped to the sequence's queries.
  FMHA_DEVICE BoxCorner corner_of(const QSubtile& subtile) const {
    const int head = subtile.head + first_row_ % kLayout.pack;
    const int position = subtile.position_of(first_row_);
    if constexpr (!kOperands.ragged) return {0, head, position, subtile.batch};
    const auto box = ClippedBox::of(subtile.batch * params_.shape.queries + position, kConfig.staged_positions(), 0,
                                    shape_of(params_, subtile.batch).queries - position);
    return {0, head, box.row, box.origin + kConfig.staged_positions()};
  }

  FMHA_DEVICE void store_staged(const QSubtile& subtile, const Output& output,
                                const PerRow<QuadLayout>& factors) const {
    await_staging();
    stage_rows<kOperands.output(), min(kStaging.columns, kConfig.o_columns())>(staging_, kStaging, output, factors);
    fence_proxy_async();
    __syncwarp();
    if (elect_one()) {
      BoxCorner at = corner_of(subtile);
#pragma unroll
      for (int panel = 0; panel < kStaging.count(); ++panel, at[0] += Panels::kColumns)
        tma_store(o_map_, at, staging_ + panel * kStaging.panel_bytes());
      tma_commit_stores();
    }
  }

  const Params& params_;
  const TensorMap& o_map_;
  SharedAddress staging_;
  u32 first_row_;  ///< in the Q subtile
};

}  // namespace fmha::prefill
