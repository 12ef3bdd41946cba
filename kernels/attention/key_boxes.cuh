#pragma once

#include "abi/clipped_box.hpp"
#include "attention/mask.cuh"
#include "attention/pages.cuh"
#include "ptx/tma.cuh"

namespace fmha {

/// Some keys of a ragged or paged sequence, as boxes of a clipping map that each lie in one page. The keys that no
/// query sees may hold NaN, and arrive as zeros. For a whole warp, whose lanes share out the boxes.
template <int kKeys, int kBoxRows>
class KeyBoxes {
 public:
  /// Looks up the pages, which needs no free stage. `first_key` is a multiple of kBoxRows, if there are pages.
  FMHA_DEVICE KeyBoxes(const Pages& pages, const AttentionShape& shape, int batch, int first_key)
      : seen_begin_(first_key_of(shape, 0) - first_key), seen_end_(shape.keys - first_key) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const KeyPlace place = place_of(pages, batch, row_of(turn) < seen_end_ ? first_key + row_of(turn) : 0);
      buffer_rows_[turn] = place.page * pages.size.value + place.row;
    }
  }

  /// Calls `copy(row, corner)` for each of this lane's boxes. Rows count from the first key.
  template <class Copy>
  FMHA_DEVICE void for_each(int kv_head, Copy copy) const {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const int row = row_of(turn);
      const auto box = ClippedBox::of(buffer_rows_[turn], kBoxRows, seen_begin_ - row, seen_end_ - row);
      if (row < kKeys) copy(row, BoxCorner{0, box.row, kv_head, box.origin});
    }
    __syncwarp();
  }

 private:
  static constexpr int kTurns = divide_up(kKeys / kBoxRows, kWarpThreads);

  FMHA_DEVICE static int row_of(int turn) { return (turn * kWarpThreads + lane_index()) * kBoxRows; }

  int seen_begin_;
  int seen_end_;
  int buffer_rows_[kTurns];
};

}  // namespace fmha
