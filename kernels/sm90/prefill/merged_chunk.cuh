#pragma once

#include "sm90/prefill/operands.cuh"

namespace fmha::prefill {

/// A thread's part of some columns of O, over some of a tile's keys.
template <int kColumns>
struct PartialChunk {
  static constexpr int kVectors = kColumns / 8;

  Floats4 log_sums;                     ///< of its two rows
  Registers<Floats4, kVectors> values;  ///< divided by the sums
};

/// The sum of such partial results.
template <int kColumns>
struct MergedChunk {
  PerRow<QuadLayout> reference{kNoKeyYet, kNoKeyYet};
  PerRow<QuadLayout> sum{};
  Registers<float, kColumns / 2> values{};

  FMHA_DEVICE void add(const PartialChunk<kColumns>& partial) {
    PerRow<QuadLayout> correction, weight;
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) {
      const float raised = fmaxf(reference[row], partial.log_sums[row]);
      correction[row] = ex2(reference[row] - raised);
      weight[row] = ex2(partial.log_sums[row] - raised);
      reference[row] = raised;
      sum[row] = fmaf(sum[row], correction[row], weight[row]);
    }
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i) {
      const int row = QuadLayout::row_of(i);
      values[i] = fmaf(partial.values[i / 4][i % 4], weight[row], values[i] * correction[row]);
    }
  }

  FMHA_DEVICE RowTotal total(int row) const { return RowTotal::of(sum[row], reference[row]); }
};

/// Four of a thread's accumulators, as a PartialChunk holds them.
template <class Accumulators>
FMHA_DEVICE Floats4 divided_vector(const Accumulators& accumulators, int vector, const Totals& totals) {
  Floats4 values;
#pragma unroll
  for (int i = 0; i < 4; ++i) values[i] = accumulators[4 * vector + i] * totals[QuadLayout::row_of(i)].inverse_sum;
  return values;
}

FMHA_DEVICE Floats4 log_sums_of(const Totals& totals) { return {totals[0].log2_sum, totals[1].log2_sum}; }

}  // namespace fmha::prefill
