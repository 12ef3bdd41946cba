#pragma once

#include "attention/packed_keys.cuh"
#include "ptx/mbarrier.cuh"
#include "ptx/warp.cuh"

namespace fmha::sm100 {

/// One warp's keys of a packed cache, on their way into 16-bit panels. Like WidenedRows, they wait in registers until
/// their stage is free.
template <Panels kMatrix, int kRows, bool kOfValues = false>
class UnpackedRows {
 public:
  /// Lane i gives the index of row i in its cache, or kNoKey for a row of zeros.
  FMHA_DEVICE UnpackedRows(const PackedCaches& caches, bool is_extra, int index)
      : caches_(caches), is_extra_(is_extra) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass)
      with_packed_key<kOfValues>(caches, is_extra, from_lane(index, row_of(pass)), [&](const auto& key) {
        if (!key.exists()) return;
#pragma unroll
        for (int panel = 0; panel < kMatrix.count(); ++panel) pieces_[pass][panel] = key.load(column_in(panel));
      });
  }

  /// `to` is the warp's first row. One arrival.
  FMHA_DEVICE void deliver(SharedAddress to, Mbarrier full) const {
    static_assert(kPasses == 2);
    RowPieces pieces = pieces_[0];
    // Unrolled, ptxas would unpack so many pieces of fp4 at once that it spills.
#pragma unroll 1
    for (int pass = 0; pass < kPasses; ++pass, pieces = pieces_[1])
      with_packed_key<kOfValues>(caches_, is_extra_, kNoKey, [&](const auto& key) {
#pragma unroll
        for (int panel = 0; panel < kMatrix.count(); ++panel) {
          const PackedPiece values = key.unpack(pieces[panel], column_in(panel));
          const SharedAddress start = to + panel * kMatrix.panel_bytes();
          store_shared(start + kMatrix.offset(row_of(pass), column_in(0)), values.low);
          store_shared(start + kMatrix.offset(row_of(pass), column_in(0) + kPackedPieceColumns / 2), values.high);
        }
      });
    fence_proxy_async();
    __syncwarp();
    if (lane_index() == 0) full.arrive();
  }

 private:
  using RowPieces = Registers<PackedPiece, kMatrix.count()>;

  static constexpr int kLanesPerRow = Panels::kColumns / kPackedPieceColumns;
  static constexpr int kPasses = kRows * kLanesPerRow / kWarpThreads;

  FMHA_DEVICE static int row_of(int pass) { return (pass * kWarpThreads + lane_index()) / kLanesPerRow; }
  FMHA_DEVICE static int column_in(int panel) {
    return panel * Panels::kColumns + u32(lane_index()) % kLanesPerRow * kPackedPieceColumns;
  }

  const PackedCaches& caches_;
  bool is_extra_;
  RowPieces pieces_[kPasses]{};
};

}  // namespace fmha::sm100
