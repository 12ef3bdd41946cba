#pragma once

#include "abi/clipped_box.hpp"
#include "attention/store_rows.cuh"
#include "ptx/tma.cuh"
#include "sm90/prefill/operands.cuh"

namespace fmha::prefill {

/// Writes one warp's 16 rows of each slab. What fits goes through shared memory, so that TMA waits for the L2 and
/// the warp does not.
class Epilogue {
 public:
  FMHA_DEVICE Epilogue(const Params& params, const TensorMap& o_map, Shared shared, int consumer, int warp)
      : params_(params),
        o_map_(o_map),
        staging_(shared.base + kConfig.staging_offset(consumer * kWarpgroupWarps + warp)),
        first_row_(warp * QuadLayout::kWarpRows) {}

  FMHA_DEVICE SharedAddress staging() const { return staging_; }
  FMHA_DEVICE u32 row_in_slab(int row) const { return first_row_ + QuadLayout::row_in_warp(row); }

  FMHA_DEVICE void store(const Slab& slab, const Output& output, Totals totals) const {
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row)
      totals[row] = with_sink(totals[row], params_.shape, slab.head_of(row_in_slab(row)));
    if constexpr (kStaging.columns > 0) store_staged(slab, output, {totals[0].inverse_sum, totals[1].inverse_sum});
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) {
      const bool wanted = slab.position_of(row_in_slab(row)) < shape_of(params_, slab.batch).queries;
      store_row<kOperands.output(), kStaging.columns>(slab.row_address(params_.outputs.o, row_in_slab(row)),
                                                      wanted ? kOperands.hdv : 0, output, row, totals[row].inverse_sum);
      if (wanted && QuadLayout::quad_lane() == 0)
        store_global(slab.row_address(params_.outputs.lse, row_in_slab(row)), totals[row].log2_sum * kLn2);
    }
  }

  /// Before the staging is written again, and before the block ends.
  FMHA_DEVICE static void await_staging() {
    if constexpr (kStaging.columns > 0) {
      tma_wait_stores_read();
      __syncwarp();
    }
  }

 private:
  static constexpr Panels kStaging = kConfig.staging();

  /// In a ragged batch the box is clipped to the sequence's queries.
  FMHA_DEVICE BoxCorner corner_of(const Slab& slab) const {
    const int head = slab.head + first_row_ % kLayout.pack;
    const int position = slab.position_of(first_row_);
    if constexpr (!kOperands.ragged) return {0, head, position, slab.batch};
    const auto box = ClippedBox::of(slab.batch * params_.shape.queries + position, kConfig.staged_positions(), 0,
                                    shape_of(params_, slab.batch).queries - position);
    return {0, head, box.row, box.origin + kConfig.staged_positions()};
  }

  FMHA_DEVICE void store_staged(const Slab& slab, const Output& output, const PerRow<QuadLayout>& factors) const {
    await_staging();
    stage_rows<kOperands.output(), kStaging.columns>(staging_, kStaging, output, factors);
    fence_proxy_async();
    __syncwarp();
    if (elect_one()) {
      BoxCorner at = corner_of(slab);
#pragma unroll
      for (int panel = 0; panel < kStaging.count(); ++panel, at[0] += Panels::kColumns)
        tma_store(o_map_, at, staging_ + panel * kStaging.panel_bytes());
      tma_commit_stores();
    }
  }

  const Params& params_;
  const TensorMap& o_map_;
  SharedAddress staging_;
  u32 first_row_;  ///< in the slab
};

}  // namespace fmha::prefill
