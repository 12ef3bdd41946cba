#pragma once

#include "attention/operands.cuh"
#include "attention/widen.cuh"
#include "ptx/mbarrier.cuh"
#include "ptx/memory.cuh"
#include "ptx/warp.cuh"

namespace fmha::sm100 {

/// One warp's rows of an fp8 matrix, on their way into 16-bit panels: an MMA cannot mix the two widths. They go through
/// registers, where they also wait until their stage is free.
template <Panels kMatrix, int kRows>
class WidenedRows {
 public:
  /// Lane i gives the address of row i, or 0 for a row of zeros.
  FMHA_DEVICE explicit WidenedRows(u64 address) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const u64 row = from_lane(address, row_of(pass));
#pragma unroll
      for (int panel = 0; panel < kMatrix.count(); ++panel) {
        const int column = panel * Panels::kColumns + first_column();
        chunks_[pass][panel] = row != 0 && column < kMatrix.columns ? reload_constant_words(row + column) : Words4{};
      }
    }
  }

  /// `to` is the warp's first row. One arrival.
  FMHA_DEVICE void deliver(SharedAddress to, Mbarrier full) const {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass)
#pragma unroll
      for (int panel = 0; panel < kMatrix.count(); ++panel)
#pragma unroll
        for (int word = 0; word < 4; word += 2)
          store_shared(to + panel * kMatrix.panel_bytes() + kMatrix.offset(row_of(pass), first_column() + 4 * word),
                       widen_words<kOperands.widened()>(chunks_[pass][panel][word], chunks_[pass][panel][word + 1]));
    fence_proxy_async();
    __syncwarp();
    if (lane_index() == 0) full.arrive();
  }

 private:
  static constexpr int kChunkColumns = sizeof(Words4);
  static constexpr int kLanesPerRow = Panels::kColumns / kChunkColumns;
  static constexpr int kPasses = kRows * kLanesPerRow / kWarpThreads;

  FMHA_DEVICE static int row_of(int pass) { return (pass * kWarpThreads + lane_index()) / kLanesPerRow; }
  FMHA_DEVICE static int first_column() { return lane_index() % kLanesPerRow * kChunkColumns; }

  Words4 chunks_[kPasses][kMatrix.count()];
};

}  // namespace fmha::sm100
