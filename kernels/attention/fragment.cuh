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
  /// The half word of an fp8 A operand that takes registers `index` and `index + 1`. No value changes thread, so the
  /// keys end up in the order of `PackedValues`.
  static constexpr int fp8_half_of(int index) { return index / 8 * 4 + row_of(index) * 2 + index / 4 % 2; }

  FMHA_DEVICE static int quad_lane() { return lane_index() % kQuadLanes; }
  FMHA_DEVICE static int first_column() { return 2 * quad_lane(); }
  FMHA_DEVICE static int row_in_warp(int row, int lane = lane_index()) { return lane / kQuadLanes + 8 * row; }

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
  static constexpr int fp8_half_of(int index) { return index / 2; }
  static constexpr int first_column() { return 0; }
  static constexpr float max_over_row(float value) { return value; }
  static constexpr float sum_over_row(float value) { return value; }
};

/// One value for each of a thread's rows.
template <class Layout, class T = float>
using PerRow = Registers<T, Layout::kRows>;

/// The scores of an accumulator that make one step's A operand.
constexpr int scores_per_step(Element element) { return sizeof(Words4) / bytes_of(element); }

/// The A operands of successive MMA steps. In 16 bits, packing an accumulator in order gives just this layout.
template <int kScores, Element kElement = Element::kBf16>
using Probabilities = Registers<Words4, kScores / scores_per_step(kElement)>;

/// Rounds the values of registers `index` and `index + 1` of an accumulator into their place. Indices must rise.
template <Element kElement, class Layout = QuadLayout, int kSteps>
FMHA_DEVICE void set_pair(Registers<Words4, kSteps>& probs, int index, float low, float high) {
  if constexpr (kElement == Element::kE4m3) {
    const int half = Layout::fp8_half_of(index);
    pack_e4m3_pair(probs[half / 8][half / 2 % 4], half % 2, low, high);
  } else {
    probs[index / 8][index / 2 % 4] = pack_pair<kElement>(low, high);
  }
}

template <class Layout, int kCount>
FMHA_DEVICE void scale_rows(Registers<float, kCount>& values, const PerRow<Layout>& factors) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] *= factors[Layout::row_of(i)];
}

}  // namespace fmha
