#pragma once

#include "abi/panels.hpp"
#include "attention/fragment.cuh"
#include "ptx/memory.cuh"
#include "ptx/mma.cuh"

namespace fmha {

/// Word w of a quad's lane l trades places with word l of lane w.
FMHA_DEVICE void transpose_in_quad(Words4& words) {
#pragma unroll
  for (int bit = 1; bit < QuadLayout::kQuadLanes; bit *= 2) {
    const bool upper = lane_index() & bit;
#pragma unroll
    for (int low = 0; low < 4; ++low) {
      if (low & bit) continue;
      const u32 received = shuffle_xor(upper ? words[low] : words[low + bit], bit);
      words[low] = upper ? received : words[low];
      words[low + bit] = upper ? words[low + bit] : received;
    }
  }
}

/// Writes the columns [kFirstColumn, columns) of one of each thread's rows of an accumulator, times `factor`, straight
/// to global memory. The whole warp calls it, also where `columns` is 0.
template <Element kElement, int kFirstColumn = 0, int kCount>
FMHA_DEVICE void store_row(u64 address, int columns, const Registers<float, kCount>& values, int row, float factor) {
  constexpr int kLaneColumns = 8;  // 16 bytes
  constexpr int kQuadColumns = QuadLayout::kQuadLanes * kLaneColumns;
  const int lane_column = QuadLayout::quad_lane() * kLaneColumns;
#pragma unroll
  for (int column = kFirstColumn; column < 2 * kCount; column += kQuadColumns) {
    Words4 words;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const int index = column / 2 + 4 * word + 2 * row;
      words[word] = index < kCount ? pack_pair<kElement>(values[index] * factor, values[index + 1] * factor) : 0;
    }
    transpose_in_quad(words);
    if (column + lane_column < columns)
      store_global(address + lane_column * kElementBytes + column * kElementBytes, words);
  }
}

/// Writes the first `kColumns` of a warp's 16 rows of an accumulator, times their factors, into panels in shared
/// memory.
template <Element kElement, int kColumns, int kCount>
FMHA_DEVICE void stage_rows(SharedAddress to, Panels panels, const Registers<float, kCount>& values,
                            const PerRow<QuadLayout>& factors, int lane = lane_index()) {
#pragma unroll
  for (int column = 0; column < kColumns; column += 16) {
    Words4 square;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const int index = column / 2 + 2 * word;
      const float factor = factors[QuadLayout::row_of(index)];
      square[word] = pack_pair<kElement>(values[index] * factor, values[index + 1] * factor);
    }
    stmatrix(to + panels.offset(lane % 16, column + lane / 16 * 8), square);
  }
}

}  // namespace fmha
