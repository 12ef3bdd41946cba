#pragma once

#include "abi/clipped_box.hpp"
#include "attention/mask.cuh"
#include "attention/pages.cuh"
#include "ptx/tma.cuh"

namespace fmha {

/// Some keys of a ragged or paged sequence, as boxes of a clipping map that each lie in one page. The keys that no
/// query sees may hold NaN, and arrive as zeros. For a whole warp, whose lanes share out the look-ups.
template <int kKeys, int kBoxRows>
class KeyBoxes {
 public:
  /// Looks up the pages, which needs no free stage. `first_key` is a multiple of kBoxRows, if there are pages.
  FMHA_DEVICE KeyBoxes(const Pages& pages, const AttentionShape& shape, int batch, int first_key)
      : kv_heads_(pages.kv_heads), seen_begin_(first_key_of(shape, 0) - first_key), seen_end_(shape.keys - first_key) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const KeyPlace place = place_of(pages, batch, row_of(turn) < seen_end_ ? first_key + row_of(turn) : 0);
      buffer_rows_[turn] = place.page * pages.size.value + place.row;
    }
  }

  /// Where the buffer has the key `first` + this lane's index. `first` is a constant multiple of 32.
  FMHA_DEVICE int buffer_row(int first) const {
    const u32 row = first + lane_index();
    return from_lane(buffer_rows_[first / kBoxRows / kWarpThreads], row / kBoxRows) + row % kBoxRows;
  }

  /// Calls `copy(row, corner)` for each box, in one lane; rows count from the first key. Were each lane to issue its
  /// own, ptxas would take them in turn, in a loop that waits on each one.
  template <class Copy>
  FMHA_DEVICE void for_each(int kv_head, Copy copy) const {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const int own_row = row_of(turn);
      const auto own = ClippedBox::of(buffer_rows_[turn], kBoxRows, seen_begin_ - own_row, seen_end_ - own_row);
      const int own_index = WrappedHeads::index_of(own.origin, kv_heads_, kv_head);
#pragma unroll 2  // more would spill in a producer warp
      for (int lane = 0; lane < min(kBoxes - turn * kWarpThreads, kWarpThreads); ++lane) {
        const BoxCorner corner{0, from_lane(own.row, lane), WrappedHeads::kBias, from_lane(own_index, lane)};
        if (elect_one()) copy((turn * kWarpThreads + lane) * kBoxRows, corner);
      }
    }
    __syncwarp();
  }

 private:
  static constexpr int kBoxes = kKeys / kBoxRows;
  static constexpr int kTurns = ceil_div(kBoxes, kWarpThreads);

  FMHA_DEVICE static int row_of(int turn) { return (turn * kWarpThreads + lane_index()) * kBoxRows; }

  int kv_heads_;
  int seen_begin_;
  int seen_end_;
  int buffer_rows_[kTurns];
};

}  // namespace fmha
