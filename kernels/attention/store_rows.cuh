#pragma once

#include "attention/fragment.cuh"
#include "ptx/memory.cuh"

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
      words[word] = pack_pair<kElement>(values[index] * factor, values[index + 1] * factor);
    }
    transpose_in_quad(words);
    if (column + lane_column < columns)
      store_global(address + lane_column * kElementBytes + column * kElementBytes, words);
  }
}

}  // namespace fmha
