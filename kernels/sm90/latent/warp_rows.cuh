#pragma once

#include "attention/topk_keys.cuh"
#include "sm90/latent/shared.cuh"

// A warp of a summer has 16 rows of its half of each stage to itself. It fills them, and O leaves through them.

namespace fmha::latent {

constexpr int kChunkBytes = sizeof(Words4);
constexpr int kHalfPanels = kConfig.half_columns() / Panels::kColumns;

/// Rows in global memory, of which each lane names the one for its `WarpRows::own_row()`.
struct ScatteredRows {
  u64 first;
  u32 row_bytes;
  int own;  ///< kNoKey for none

  FMHA_DEVICE u64 offset_of(int index) const { return u64{u32(max(index, 0))} * row_bytes; }
};

/// How the lanes cover the warp's rows of a panel: in each pass, each has one chunk of a tensor of `kType`.
template <Element kType>
struct Cover {
  static constexpr int kChunkColumns = kChunkBytes / bytes_of(kType);
  static constexpr int kLanesPerRow = Panels::kColumns / kChunkColumns;
  static constexpr int kPasses = kWarpRows * kLanesPerRow / kWarpThreads;
  static constexpr int kPanelBytes = Panels::kColumns * bytes_of(kType);  ///< of a row of that tensor

  FMHA_DEVICE static int row(int pass) { return pass * (kWarpRows / kPasses) + lane_index_afresh() / kLanesPerRow; }
  FMHA_DEVICE static int column() { return lane_index_afresh() % kLanesPerRow * kChunkColumns; }
  FMHA_DEVICE static int shared_offset(int pass) { return kStage.offset(row(pass), column()); }
  FMHA_DEVICE static int global_offset(int half) {
    return half * kHalfPanels * kPanelBytes + column() * bytes_of(kType);
  }

  FMHA_DEVICE static Registers<int, kPasses> indices(const ScatteredRows& rows) {
    Registers<int, kPasses> indices;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) indices[pass] = from_lane(rows.own, row(pass));
    return indices;
  }
};

struct WarpRows {
  int half;
  int warp;

  /// In the half's first panel.
  FMHA_DEVICE SharedAddress in(SharedAddress stage) const {
    return stage + half * kHalfPanels * kStage.panel_bytes() + warp * kWarpRows * Panels::kRowBytes;
  }
  /// The row of the stage that a lane looks after.
  FMHA_DEVICE int own_row() const { return warp * kWarpRows + lane_index_afresh() % kWarpRows; }

  /// Those of O, or of a Q that has no gaps.
  FMHA_DEVICE ScatteredRows of_queries(const Params& params, const GlobalTensor& tensor, const PackedRows& rows) const {
    const int row = own_row();
    const int index = rows.position_of(params.shape, row) * params.heads + rows.head_of(params.shape, row);
    return {tensor.row_address(rows.batch, 0, 0), u32(tensor.head_bytes), row < rows.count ? index : kNoKey};
  }

  /// These are counted in chunks, which divide any stride. That takes more registers.
  FMHA_DEVICE ScatteredRows of_strided_queries(const Params& params, const PackedRows& rows) const {
    const int row = own_row(), first = rows.position_of(params.shape, 0);
    const int index = (rows.position_of(params.shape, row) - first) * (u32(params.q.row_bytes) / kChunkBytes) +
                      rows.head_of(params.shape, row) * (u32(params.q.head_bytes) / kChunkBytes);
    return {params.q.row_address(rows.batch, 0, first), kChunkBytes, row < rows.count ? index : kNoKey};
  }
};

}  // namespace fmha::latent
