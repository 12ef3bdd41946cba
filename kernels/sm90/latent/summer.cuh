#pragma once

#include "attention/store_rows.cuh"
#include "ptx/wgmma.cuh"
#include "sm90/latent/loader.cuh"

namespace fmha::latent {

/// A warpgroup that sums P V for a half of O's columns, and writes them. It also loads that half of each stage.
class Summer {
 public:
  FMHA_DEVICE Summer(const Params& params, Shared shared, WarpRows rows)
      : params_(params),
        shared_(shared),
        rows_(rows),
        items_(params),
        keys_(shared.keys().beside(rows.half)),
        source_(params, rows),
        loader_(params, shared, rows) {}

  FMHA_DEVICE void run() {
    StageRing ahead = keys_;
#pragma unroll 1
    for (int stage = 0; stage < kConfig.stages; ++stage, ahead.advance()) {
      source_.begin();
      prepare_loads();
      loader_.fill(ahead, source_);
    }
    if constexpr (kLoadsValues) Loader::skip_values(Shared::values(keys_).next_lap());
    begin_stage();
    prepare_loads();
    end_stage();

    for (Items::KvTiles kv_tiles; (kv_tiles = items_.kv_tiles()).end > 0; items_.next()) {
      Output output{};  // or the compiler would keep the last one to the end of the loop
      load_values(keys_, kv_tiles.begin, kv_tiles.end);
#pragma unroll 1
      for (int kv_tile = kv_tiles.begin; kv_tile < kv_tiles.end; ++kv_tile) {
        const PerRow<QuadLayout> factors = begin_stage();
        if (kv_tile > kv_tiles.begin && any_lane(factors[0] != 1 || factors[1] != 1))
          scale_rows<QuadLayout>(output, factors);
        add_values(output, kv_tile, kv_tiles);
        end_stage();
      }
      const PerRow<QuadLayout> inverse_sums = begin_stage();  // they come with the next Q
      if (const int split = items_.kv_tiles().split; split < 0)
        store_result(output, inverse_sums);
      else
        store_split(output, inverse_sums, split);
      prepare_loads();
      end_stage();
    }
    cp_async_wait_all();
  }

 private:
  static constexpr int kColumns = kConfig.half_columns();
  using Output = Registers<float, kColumns / 2>;

  FMHA_DEVICE int row_in_cta(int row) const {
    return rows_.warp * kWarpRows + QuadLayout::row_in_warp(row, lane_index_afresh());
  }

  /// Returns the stage's factors.
  FMHA_DEVICE PerRow<QuadLayout> begin_stage() {
    source_.begin();
    Shared::probs(keys_, rows_.half).wait_full();
    if constexpr (kLoadsValues) Shared::values(keys_).wait_full();
    return {load_shared_float(shared_.factor(keys_, row_in_cta(0))),
            load_shared_float(shared_.factor(keys_, row_in_cta(1)))};
  }

  /// Under P V, where there is one.
  FMHA_DEVICE void prepare_loads() {
    source_.locate();
    loader_.widen();
  }

  FMHA_DEVICE void end_stage() {
    __syncwarp();
    if (rows_.half == 0) keys_.beside(1).release<kConfig.cluster>();
    const StageRing again = keys_.next_lap();
    keys_.release<kConfig.cluster>();
    loader_.fill(again, source_);
  }

  /// Replaces a stage's K by its V, as soon as Q K has finished. After an item's last KV tile, the stage holds Q.
  FMHA_DEVICE void load_values(const StageRing& keys, int kv_tile, int kv_end) {
    if constexpr (kLoadsValues) {
      const StageRing values = Shared::values(keys).next_lap();
      if (kv_tile < kv_end)
        loader_.fill_values(values, Source(params_, rows_, items_, kv_tile));
      else
        Loader::skip_values(values);
    }
  }

  FMHA_DEVICE void add_values(Output& output, int kv_tile, const Items::KvTiles& kv_tiles) {
    const bool accumulate = kv_tile > kv_tiles.begin;
    const bool may_be_copied = kOperands.topk || kOperands.paged || kv_tile + 1 == kv_tiles.end;  // by cp.async
    if (kLoadsValues && may_be_copied) fence_proxy_async();
    const u32 stage = keys_.stage() * kStage.bytes();
    const MatrixDescriptor probs = MatrixDescriptor::k_major(shared_.base + kConfig.probs_offset()).advanced(stage);
    const MatrixDescriptor values =
        describe_values(shared_.base, kStage).advanced(stage + rows_.half * kStage.column_offset(kColumns));
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kSide / Panels::kStepColumns; ++step)
      wgmma<kElement, Major::kMn>(output, step_along_rows(probs, kStage, step), step_along_keys(values, kStage, step),
                                  accumulate || step > 0);
    wgmma_commit();
    StageRing next = keys_;
    next.advance();
    load_values(next, kv_tile + 1, kv_tiles.end);
    prepare_loads();
    wgmma_wait<0>(output);
  }

  /// Through the stage, whose Q has left, so that each store to global memory fills whole lines.
  FMHA_DEVICE void store_result(const Output& output, const PerRow<QuadLayout>& factors) const {
    using Lanes = Cover<kElement>;
    const SharedAddress staging = rows_.in(shared_.stage(keys_));
    stage_rows<kElement, kColumns>(staging, kStage, output, factors, lane_index_afresh());
    __syncwarp();
    const ScatteredRows rows = rows_.of_queries(params_, params_.outputs.o, items_.cta_rows());
    const auto indices = Lanes::indices(rows);
#pragma unroll
    for (int pass = 0; pass < Lanes::kPasses; ++pass) {
      Registers<Words4, kHalfPanels> chunks;
#pragma unroll
      for (int panel = 0; panel < kHalfPanels; ++panel)
        chunks[panel] = load_shared_words(staging + Lanes::shared_offset(pass) + panel * kStage.panel_bytes());
      const u64 to = rows.first + rows.offset_of(indices[pass]) + Lanes::global_offset(rows_.half);
#pragma unroll
      for (int panel = 0; panel < kHalfPanels; ++panel)
        if (indices[pass] != kNoKey) store_global(to + panel * Lanes::kPanelBytes, chunks[panel]);
    }
    fence_proxy_async();  // TMA writes here next
  }

  FMHA_DEVICE void store_split(const Output& output, const PerRow<QuadLayout>& factors, int split) const {
    const int rows = items_.cta_rows().count;
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) {
      if (row_in_cta(row) >= rows) continue;
      const u64 first =
          params_.work.partials.values_of(split, Items::rows_before_cta() + row_in_cta(row), kOperands.hdv) +
          (rows_.half * kColumns + QuadLayout::first_column()) * sizeof(float);
#pragma unroll
      for (int i = 2 * row; i < kColumns / 2; i += 4)
        store_global(first + QuadLayout::column_of(i) * sizeof(float), __float_as_uint(output[i] * factors[row]),
                     __float_as_uint(output[i + 1] * factors[row]));
    }
  }

  const Params& params_;
  Shared shared_;
  WarpRows rows_;
  Items items_;
  StageRing keys_;
  Source source_;
  Loader loader_;
};

}  // namespace fmha::latent
