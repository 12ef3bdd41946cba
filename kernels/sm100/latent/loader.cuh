#pragma once

#include "attention/pages.cuh"
#include "ptx/tma.cuh"
#include "sm100/latent/shared.cuh"
#include "sm100/unpacked_rows.cuh"
#include "sm100/widened_rows.cuh"

// Each loader warp brings 16 of the 64 rows of Q, K and V. Lane i names the row of the RowSource that is to become the
// warp's row i. A row that is not there arrives as zeros: it may hold NaN in memory, and 0 x NaN is NaN.

namespace fmha::sm100::latent {

constexpr int kWarpRows = kSide / Config::kLoaderWarps;
constexpr int kNoRow = kNoKey;

/// 16-bit rows go by TMA, four to an instruction. kNoRow lies outside the map.
template <Panels kMatrix>
class GatheredRows {
 public:
  FMHA_DEVICE GatheredRows(const RowSource& source, int row) : map_(source.map) {
#pragma unroll
    for (int i = 0; i < kWarpRows; ++i) rows_[i / kGatherRows][i % kGatherRows] = from_lane(row, i);
  }

  /// `to` is the warp's first row. One arrival.
  FMHA_DEVICE void deliver(SharedAddress to, Mbarrier full) const {
    if (elect_one()) {
      full.arrive_expecting(kMatrix.bytes() / Config::kLoaderWarps);
#pragma unroll
      for (int row = 0; row < kWarpRows; row += kGatherRows)
#pragma unroll
        for (int column = 0; column < kMatrix.columns; column += Panels::kColumns)
          tma_gather(to + row * Panels::kRowBytes + kMatrix.column_offset(column), map_, column,
                     rows_[row / kGatherRows], full);
    }
    __syncwarp();
  }

 private:
  const TensorMap& map_;
  Registers<i32, kGatherRows> rows_[kWarpRows / kGatherRows];
};

/// Starts to fetch rows, as far as that needs no place to put them.
template <Element kStored, Panels kMatrix>
FMHA_DEVICE auto fetch_rows(const RowSource& source, int row) {
  if constexpr (kStored == Element::kE4m3)
    return WidenedRows<kMatrix, kWarpRows>(row == kNoRow ? 0 : source.address + row * source.row_bytes);
  else
    return GatheredRows<kMatrix>(source, row);
}

FMHA_DEVICE int query_row(const Params& params, const PackedRows& rows, int row) {
  const AttentionShape& shape = params.shape;
  const int token = rows.batch * shape.queries + rows.position_of(shape, row);
  return row < rows.count ? token * params.kv_heads * shape.group.value + rows.head_of(shape, row) : kNoRow;
}

FMHA_DEVICE int key_row(const Params& params, const PackedRows& rows, int key) {
  if (key == kNoKey) return kNoRow;
  return index_in_cache(params.pages, place_of(params.pages, rows.batch, key)) * params.kv_heads + rows.kv_head;
}

FMHA_DEVICE auto fetch_keys(const Params& params, bool is_extra, int row) {
  if constexpr (kOperands.is_packed())
    return UnpackedRows<kConfig.k(), kWarpRows>(params.packed, is_extra, row);
  else
    return fetch_rows<kOperands.kv_element, kConfig.k()>(params.k, row);
}

FMHA_DEVICE auto fetch_values(const Params& params, int row) {
  if constexpr (kOperands.is_packed() && !kOperands.shared_kv)
    return UnpackedRows<kConfig.v(), kWarpRows, /*kOfValues=*/true>(params.packed, false, row);
  else
    return fetch_rows<kOperands.kv_element, kConfig.v()>(params.v, kOperands.shared_kv ? kNoRow : row);
}

FMHA_DEVICE void load_items(const Params& params, Shared shared, int warp) {
  const int own_row = warp * kWarpRows + lane_index() % kWarpRows;
  const int warp_offset = warp * kWarpRows * Panels::kRowBytes;
  Ring<1> q_ring = shared.q_ring();
  StageRing stages = shared.stage_ring();
  for_each_item(params, [&](const Item& item) {
    const auto queries = fetch_rows<kElement, kConfig.q()>(params.q, query_row(params, item.rows, own_row));
    q_ring.wait_empty();
    queries.deliver(shared.queries() + warp_offset, q_ring.full());
    q_ring.advance();

#pragma unroll 1
    for (int kv_tile = item.kv_tiles.begin; kv_tile < item.kv_tiles.end; ++kv_tile, stages.advance()) {
      const bool is_extra = item.is_extra(params, kv_tile);
      const int key = item.key_in(params, kv_tile, own_row);
      const int row = is_extra ? key : key_row(params, item.rows, key);
      const auto keys = fetch_keys(params, is_extra, row);
      const auto values = fetch_values(params, row);
      stages.wait_empty();
      keys.deliver(shared.keys(stages) + warp_offset, stages.full());
      if constexpr (!kOperands.shared_kv) values.deliver(shared.values(stages) + warp_offset, stages.full());
    }
  });
}

}  // namespace fmha::sm100::latent
