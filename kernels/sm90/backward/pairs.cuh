#pragma once

#include "attention/backward/tiles.cuh"
#include "attention/store_rows.cuh"
#include "ptx/wgmma.cuh"

// What a warpgroup does with 64 keys by 64 queries, which it holds transposed: a key in each row.

namespace fmha::backward {

constexpr int kPartSteps = kPart / Operands::kStepDepth;
constexpr int kPartBytes = kPart * Panels::kRowBytes;  // of a panel
using Pairs = Registers<float, kPart / 2>;
using Packed = Registers<Words4, kPartSteps>;

FMHA_DEVICE void cap(const BackwardParams& params, Pairs& s) {
#pragma unroll
  for (int i = 0; i < kPart / 2; ++i) s[i] = capped(params, s[i]);
}

FMHA_DEVICE void mask(Pairs& s, const Band& band, int key_of_warp, int query) {
  const int first = query + QuadLayout::first_column();
#pragma unroll
  for (int row = 0; row < QuadLayout::kRows; ++row) {
    const int key = key_of_warp + QuadLayout::row_in_warp(row, lane_index_afresh());
    const int begin = key < band.keys ? band.query_begin(key) - first : kPart, end = band.query_end(key) - first;
#pragma unroll
    for (int i = 0; i < kPart / 2; ++i) {
      const int column = QuadLayout::column_of(i);
      if (QuadLayout::row_of(i) == row && (column < begin || (kOperands.window && column >= end))) s[i] = -kInfinity;
    }
  }
}

FMHA_DEVICE ThreadPairs thread_pairs(const PairTables& tables, const Band& band, int batch, int head, int key_of_warp,
                                     int query) {
  if constexpr (!kHasPairMask && kAlibiHeads == 0) return {tables, band, batch, head, 0, 0};  // and reads no lane
  const int lane = lane_index_afresh();
  return {tables,
          band,
          batch,
          head,
          query + lane % QuadLayout::kQuadLanes * 2,
          key_of_warp + QuadLayout::row_in_warp(0, lane)};
}

/// Of a register of Pairs.
FMHA_DEVICE PairOffset offset_of(u32 index) {
  return {QuadLayout::column_of(index), QuadLayout::row_in_warp(QuadLayout::row_of(index), 0)};
}

/// A bit for each register. It is worked out while the tensor cores still compute S.
FMHA_DEVICE u32 shown_pairs(const ThreadPairs& pairs) {
  return pairs.visible([](int i) { return offset_of(i); });
}

FMHA_DEVICE void mask_pairs(Pairs& s, u32 shown) {
#pragma unroll
  for (int i = 0; i < kPart / 2; ++i)
    if (!(shown & 1u << i)) s[i] = -kInfinity;
}

/// One half of a block of RowStats, for this thread's columns.
class ColumnStats {
 public:
  FMHA_DEVICE explicit ColumnStats(SharedAddress half_block) {
#pragma unroll
    for (int i = 0; i < kPartSteps; ++i)
      values_[i] = load_shared_floats(half_block + RowStats::offset(i * 16 + QuadLayout::first_column()));
  }
  FMHA_DEVICE float of(int index) const { return values_[index / 8][index / 4 % 2 * 2 + index % 2]; }

 private:
  Registers<Floats4, kPartSteps> values_;
};

/// Packs P, and leaves in `s` what dP - D is to be multiplied by.
FMHA_DEVICE void weigh(const BackwardParams& params, Pairs& s, Packed& p, const ColumnStats& lse,
                       const ThreadPairs& pairs) {
  const auto weight_at = [&](int i) { return weight_of(params, s[i], pairs.biased(lse.of(i), offset_of(i))); };
#pragma unroll
  for (int i = 0; i < kPart / 2; i += 2) {
    const Weight low = weight_at(i), high = weight_at(i + 1);
    s[i] = low.sloped;
    s[i + 1] = high.sloped;
    set_pair<kElement>(p, i, low.p, high.p);
  }
}

FMHA_DEVICE void differentiate(const Pairs& s, const Pairs& dp, Packed& ds, const ColumnStats& d) {
#pragma unroll
  for (int i = 0; i < kPart / 2; i += 2)
    set_pair<kElement>(ds, i, s[i] * (dp[i] - d.of(i)), s[i + 1] * (dp[i + 1] - d.of(i + 1)));
}

/// sums += weights times 64 rows of Q or dO.
template <int kCount>
FMHA_DEVICE void issue_sums(Registers<float, kCount>& sums, const Packed& weights, SharedAddress rows, Panels panels,
                            bool accumulates) {
  const auto b = MatrixDescriptor::mn_major(rows, panels.panel_bytes());
  wgmma_fence();
#pragma unroll
  for (int i = 0; i < kPartSteps; ++i)
    wgmma<kElement, Major::kMn>(sums, weights[i], b.advanced(i * kPartBytes / kPartSteps), accumulates || i > 0);
  wgmma_commit();
}

/// For ldmatrix and stmatrix: this lane's row of the i-th 16 by 16 square in a warp's rows of a panel.
FMHA_DEVICE SharedAddress square_of(SharedAddress panel, int row_of_warp, int i) {
  const u32 lane = lane_index_afresh();
  return (panel + row_of_warp * Panels::kRowBytes + Panels{}.offset(lane % 16, lane / 16 % 2 * 8)) ^
         (i * 16 * kElementBytes);
}

/// Writes a warp's 16 rows of a gradient, as far as `end`.
template <int kCount>
FMHA_DEVICE void store_gradient(const GlobalTensor& to, int batch, int head, int row_of_warp, int end, int columns,
                                const Registers<float, kCount>& sums, float factor) {
#pragma unroll
  for (int row = 0; row < QuadLayout::kRows; ++row) {
    const int position = row_of_warp + QuadLayout::row_in_warp(row, lane_index_afresh());
    store_row<kElement>(to.row_address(batch, head, position), position < end ? columns : 0, sums, row, factor);
  }
}

}  // namespace fmha::backward
