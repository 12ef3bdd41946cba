#pragma once

#include "attention/widen.cuh"
#include "ptx/mma.cuh"
#include "sm80/config.cuh"

// Squares of 16 x 16 elements of Q, K and V, as operands of mma.
//
// fp8 stays fp8 in shared memory and is widened here. `ldmatrix` moves pairs of bytes, so it gives a thread four
// neighbours where mma expects two and two more, eight further on. No value is moved to make up for that. A sum is
// the same in any order, as long as both factors keep it; and O's columns are put back once, at the end.

namespace fmha::decode {

constexpr int kSide = MmaSyncConfig::kMmaSide;
constexpr bool kWidens = kOperands.kv_element == Element::kE4m3;
constexpr Element kMmaElement = kOperands.widened();

/// Which key of a square a score belongs to. Under a transposed fp8 V, a thread has the four that V gives it.
struct KeyOrder {
  static constexpr bool kInFours = kWidens && kOperands.v_transposed;

  FMHA_DEVICE static int first_column() { return kInFours ? 4 * QuadLayout::quad_lane() : QuadLayout::first_column(); }
  static constexpr int column_of(int index) {
    return kInFours ? index / 4 * 2 + index % 2 : QuadLayout::column_of(index);
  }
  /// The key that mma is to take for its column `n`.
  static constexpr int key_at(int n) { return kInFours ? n % 8 / 2 * 4 + n / 8 * 2 + n % 2 : n; }
};

// A lane's ldmatrix address for a 16-bit square, by the order in which its four quarters are wanted.
FMHA_DEVICE int down_then_across(SharedRows matrix, int row, int column) {
  return matrix.offset(row + lane_index() % 16, column + lane_index() / 16 * 8);
}
FMHA_DEVICE int across_then_down(SharedRows matrix, int row, int column) {
  return matrix.offset(row + lane_index() % 8 + lane_index() / 16 * 8, column + lane_index() / 8 % 2 * 8);
}

/// The same for an fp8 square, which is an upper and a lower half.
FMHA_DEVICE int down(SharedRows matrix, int row, int column) { return matrix.offset(row + lane_index() % 16, column); }

/// Each half's four neighbours, in the order of `across_then_down`.
FMHA_DEVICE Words4 widen_rows(const Words2& halves) { return widen_words<kMmaElement>(halves[0], halves[1]); }

FMHA_DEVICE Words4 read_queries(SharedAddress queries, int row, int column) {
  constexpr SharedRows kQ = kConfig.q();
  if constexpr (!kWidens) {
    return ldmatrix(queries + down_then_across(kQ, row, column));
  } else if constexpr (kElement == Element::kE4m3) {
    const Words4 square = widen_rows(ldmatrix_two(queries + down(kQ, row, column)));
    return {square[0], square[2], square[1], square[3]};
  } else {
    const int first = column + 4 * QuadLayout::quad_lane();
    const Words2 upper = load_shared_two_words(queries + kQ.offset(row + QuadLayout::row_in_warp(0), first));
    const Words2 lower = load_shared_two_words(queries + kQ.offset(row + QuadLayout::row_in_warp(1), first));
    return {upper[0], lower[0], upper[1], lower[1]};
  }
}

FMHA_DEVICE Words4 read_keys(SharedAddress keys, int key, int column) {
  if constexpr (!kWidens) return ldmatrix(keys + across_then_down(kConfig.k(), key, column));
  return widen_rows(ldmatrix_two(keys + kConfig.k().offset(key + KeyOrder::key_at(lane_index() % 16), column)));
}

FMHA_DEVICE Words4 read_values(SharedAddress values, int key, int column) {
  constexpr SharedRows kV = kConfig.v();
  if constexpr (kOperands.v_transposed) {
    return kWidens ? widen_rows(ldmatrix_two(values + down(kV, column, key)))
                   : ldmatrix(values + across_then_down(kV, column, key));
  } else if constexpr (!kWidens) {
    return ldmatrix_transposed(values + down_then_across(kV, key, column));
  } else {
    // A word holds two keys of two columns. The square's first mma gets the even columns, and its second the odd.
    const Words2 halves = ldmatrix_two_transposed(values + down(kV, key, column));
    return {widen_pair<kMmaElement, 0, 2>(halves[0]), widen_pair<kMmaElement, 0, 2>(halves[1]),
            widen_pair<kMmaElement, 1, 3>(halves[0]), widen_pair<kMmaElement, 1, 3>(halves[1])};
  }
}

/// Undoes what `read_values` did to the order of O's columns. For the whole warp.
template <int kCount>
FMHA_DEVICE void restore_column_order(Registers<float, kCount>& output) {
  if constexpr (kWidens && !kOperands.v_transposed) {
    const Registers<float, kCount> mixed = output;
    const int lane = QuadLayout::quad_lane();
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int holder = lane_index() - lane + i / 4 % 2 * 2 + lane / 2;
      const int first = i / 8 * 8 + i % 2 * 4 + QuadLayout::row_of(i) * 2;
      const float for_even_lanes = from_lane(mixed[first], holder), for_odd_lanes = from_lane(mixed[first + 1], holder);
      output[i] = lane % 2 == 0 ? for_even_lanes : for_odd_lanes;
    }
  }
}

/// d[0..7] += A B, for two squares.
FMHA_DEVICE void multiply_squares(float* d, const Words4& a, const Words4& b) {
  mma_16x8x16<kMmaElement>(d, a, b[0], b[1]);
  mma_16x8x16<kMmaElement>(d + 4, a, b[2], b[3]);
}

}  // namespace fmha::decode
