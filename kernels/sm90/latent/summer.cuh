#pragma once

#include "attention/store_rows.cuh"
#include "ptx/wgmma.cuh"
#include "sm90/latent/loader.cuh"

namespace fmha::latent {

/// A warpgroup that sums P V for a half of O's columns, and writes them. It also loads that half of each stage.
class Summer {
 public:
  FMHA_DEVICE Summer(const Params& params, Shared shared, int half, int warp)
      : params_(params),
        shared_(shared),
        half_(half),
        first_row_(warp * kWarpRows),
        items_(params),
        keys_(shared.keys().beside(half)),
        loader_(params, shared, half, warp) {}

  FMHA_DEVICE void run() {
    StageRing ahead = keys_;
#pragma unroll 1
    for (int stage = 0; stage < kConfig.stages; ++stage, ahead.advance()) {
      loader_.look_ahead();
      loader_.widen();
      loader_.fill(ahead);
    }
    pass_queries();

    for (Items::Blocks blocks; (blocks = items_.blocks()).end > 0; items_.next()) {
      Output output;
#pragma unroll 1
      for (int block = blocks.begin; block < blocks.end; ++block) {
        const PerRow<QuadLayout> factors = begin_stage();
        if (block > blocks.begin && any_lane(factors[0] != 1 || factors[1] != 1))
          scale_rows<QuadLayout>(output, factors);
        add_values(output, block > blocks.begin);
        end_stage();
      }
      const PerRow<QuadLayout> inverse_sums = pass_queries();
      if (const int part = items_.blocks().part; part < 0)
        store_result(output, inverse_sums);
      else
        store_part(output, inverse_sums, part);
    }
    cp_async_wait_all();
  }

 private:
  static constexpr int kColumns = kConfig.half_columns();
  using Output = Registers<float, kColumns / 2>;

  FMHA_DEVICE int row_in_block(int row) const { return first_row_ + QuadLayout::row_in_warp(row, lane_index_afresh()); }

  /// Returns the stage's factors.
  FMHA_DEVICE PerRow<QuadLayout> begin_stage() {
    loader_.look_ahead();
    Shared::probs(keys_, half_).wait_full();
    return {load_shared_float(shared_.factor(keys_, row_in_block(0))),
            load_shared_float(shared_.factor(keys_, row_in_block(1)))};
  }

  /// Returns the inverse sums of the item before, which come with a stage of Q.
  FMHA_DEVICE PerRow<QuadLayout> pass_queries() {
    const PerRow<QuadLayout> inverse_sums = begin_stage();
    loader_.widen();
    end_stage();
    return inverse_sums;
  }

  FMHA_DEVICE void end_stage() {
    __syncwarp();
    if (half_ == 0) keys_.beside(1).release<kConfig.cluster>();
    const StageRing again = keys_.next_lap();
    keys_.release<kConfig.cluster>();
    loader_.fill(again);
  }

  FMHA_DEVICE void add_values(Output& output, bool accumulate) {
    const u32 stage = keys_.stage() * kStage.bytes();
    const MatrixDescriptor probs = MatrixDescriptor::k_major(shared_.base + kConfig.probs_offset()).advanced(stage);
    const MatrixDescriptor values =
        describe_values(shared_.base, kStage).advanced(stage + half_ * kStage.column_offset(kColumns));
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kSide / Panels::kStepColumns; ++step)
      wgmma<kElement, Major::kMn>(output, step_along_rows(probs, kStage, step), step_along_keys(values, kStage, step),
                                  accumulate || step > 0);
    wgmma_commit();
    loader_.widen();
    wgmma_wait<0>(output);
  }

  FMHA_DEVICE void store_result(const Output& output, const PerRow<QuadLayout>& factors) const {
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) {
      const PackedRows rows = items_.block_rows();
      // With the test on the address, ptxas does not work that out again for each store, and spill.
      const u64 address =
          row_in_block(row) < rows.count ? rows.address(params_.outputs.o, params_.shape, row_in_block(row)) : 0;
      store_row<kElement>(address + half_ * kColumns * kElementBytes, address != 0 ? kColumns : 0, output, row,
                          factors[row]);
    }
  }

  FMHA_DEVICE void store_part(const Output& output, const PerRow<QuadLayout>& factors, int part) const {
    const int rows = items_.block_rows().count;
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) {
      if (row_in_block(row) >= rows) continue;
      const u64 first =
          params_.work.partials.values_of(part, Items::rows_before_block() + row_in_block(row), kOperands.hdv) +
          (half_ * kColumns + QuadLayout::first_column()) * sizeof(float);
#pragma unroll
      for (int i = 2 * row; i < kColumns / 2; i += 4)
        store_global(first + QuadLayout::column_of(i) * sizeof(float), __float_as_uint(output[i] * factors[row]),
                     __float_as_uint(output[i + 1] * factors[row]));
    }
  }

  const Params& params_;
  Shared shared_;
  int half_;
  int first_row_;
  Items items_;
  StageRing keys_;
  Loader loader_;
};

}  // namespace fmha::latent
