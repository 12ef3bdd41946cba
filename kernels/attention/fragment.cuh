#pragma once

#include "ptx/math.cuh"
#include "ptx/warp.cuh"

namespace fmha {

/// How mma and wgmma spread 16 rows of an accumulator over a warp: a thread has two rows, which it shares with the
/// other three threads of its quad. Masks and the softmax take the layout as a parameter.
struct QuadLayout {
  static constexpr int kWarpRows = 16;
  static constexpr int kRows = 2;  ///< of one thread
  static constexpr int kQuadLanes = 4;

  /// Which of the thread's rows a register belongs to.
  static constexpr int row_of(int index) { return index / 2 % kRows; }
  /// A register's column, less `first_column()`.
  static constexpr int column_of(int index) { return index / 4 * 8 + index % 2; }

  FMHA_DEVICE static int quad_lane() { return lane_index() % kQuadLanes; }
  FMHA_DEVICE static int first_column() { return 2 * quad_lane(); }
  FMHA_DEVICE static int row_in_warp(int row) { return lane_index() / kQuadLanes + 8 * row; }

  FMHA_DEVICE static float max_over_row(float value) {
    value = fmaxf(value, shuffle_xor(value, 1));
    return fmaxf(value, shuffle_xor(value, 2));
  }
  FMHA_DEVICE static float sum_over_row(float value) {
    value += shuffle_xor(value, 1);
    return value + shuffle_xor(value, 2);
  }
};

/// How a load from tensor memory spreads 32 rows over a warp: a thread has one whole row.
struct RowLayout {
  static constexpr int kRows = 1;

  static constexpr int row_of(int /*index*/) { return 0; }
  static constexpr int column_of(int index) { return index; }
  static constexpr int first_column() { return 0; }
  static constexpr float max_over_row(float value) { return value; }
  static constexpr float sum_over_row(float value) { return value; }
};

/// One value for each of a thread's rows.
template <class Layout, class T = float>
using PerRow = Registers<T, Layout::kRows>;

/// 16-bit values as the A operands of successive MMA steps. Packing an accumulator in order gives just this layout.
template <int kScores>
using Probabilities = Registers<Words4, kScores / 8>;

/// Rounds the values of registers `index` and `index + 1` of an accumulator into their place.
template <Element kElement, int kSteps>
FMHA_DEVICE void set_pair(Registers<Words4, kSteps>& probs, int index, float low, float high) {
  probs[index / 8][index / 2 % 4] = pack_pair<kElement>(low, high);
}

template <class Layout, int kCount>
FMHA_DEVICE void scale_rows(Registers<float, kCount>& values, const PerRow<Layout>& factors) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] *= factors[Layout::row_of(i)];
}

}  // namespace fmha
