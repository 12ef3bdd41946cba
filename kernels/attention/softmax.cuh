#pragma once

#include "attention/fragment.cuh"
#include "attention/polynomial_exp2.cuh"

namespace fmha {

/// The reference of a row before its first key. It is finite, so that hidden keys get p = 0 and not NaN.
constexpr float kNoKeyYet = -1e30f;

/// What turns a finished row's accumulator into its result.
struct RowTotal {
  float inverse_sum;  ///< 0 for a row that saw no key
  float log2_sum;     ///< the LSE in base 2; -inf for such a row

  FMHA_DEVICE static RowTotal of(float sum, float reference) { return {sum == 0 ? 0 : rcp(sum), reference + lg2(sum)}; }
};

/// The online softmax of a thread's rows: p = 2^(score * scale_log2 - reference).
///
/// The reference need not be the running maximum. Any earlier maximum gives the same quotient, as long as P does not
/// overflow its type. So after a row's first KV tile, a caller may skip the maximum and the rescaling of O: it calls
/// `exponentiate`, then `try_accumulate`. The scores stay intact, so where P did grow too large it can repeat the KV
/// tile with `rebase` and `add`.
template <class Layout, Element kElement>
class Softmax {
 public:
  FMHA_DEVICE explicit Softmax(float scale_log2) : scale_log2_(scale_log2) { reset(); }

  FMHA_DEVICE void reset() {
#pragma unroll
    for (int row = 0; row < Layout::kRows; ++row) {
      reference_[row] = kNoKeyYet;
      sum_[row] = 0;
    }
  }

  /// Raises each reference to its row's maximum, where that is more than `kSlackLog2` above it. Returns the factors by
  /// which O must be multiplied: exactly 1 for a reference that stays.
  template <int kSlackLog2 = 0, int kCount>
  FMHA_DEVICE PerRow<Layout> rebase(const Registers<float, kCount>& scores) {
    const PerRow<Layout> maximum = row_maxima(scores);
    PerRow<Layout> correction;
#pragma unroll
    for (int row = 0; row < Layout::kRows; ++row) {
      const float peak = Layout::max_over_row(maximum[row]) * scale_log2_ - kPeakLog2;
      const float raised = peak > reference_[row] + kSlackLog2 ? peak : reference_[row];
      correction[row] = ex2(reference_[row] - raised);
      reference_[row] = raised;
      sum_[row] *= correction[row];
    }
    return correction;
  }

  /// Takes in a KV tile's scores, which `rebase` has seen.
  template <int kPolyEighths = 0, int kCount>
  FMHA_DEVICE void add(const Registers<float, kCount>& scores, Probabilities<kCount, kElement>& probs) {
    PerRow<Layout> tile_sum;
    exponentiate<kPolyEighths, 0, kCount / kStepScores>(scores, probs, tile_sum);
    accumulate(tile_sum);
  }

  /// Computes the P of the MMA steps [kBegin, kEnd) under the present references, and adds it to `tile_sum`, this
  /// thread's sum of each row. Step 0 starts that sum.
  template <int kPolyEighths, int kBegin, int kEnd, int kCount>
  FMHA_DEVICE void exponentiate(const Registers<float, kCount>& scores, Probabilities<kCount, kElement>& probs,
                                PerRow<Layout>& tile_sum) const {
    static_assert(kCount % kStepScores == 0 && kEnd * kStepScores <= kCount);
#pragma unroll
    for (int i = kBegin * kStepScores; i < kEnd * kStepScores; i += 2) {
      const int row = Layout::row_of(i);
      const float low = probability<kPolyEighths>(scores[i], i);
      const float high = probability<kPolyEighths>(scores[i + 1], i + 1);
      tile_sum[row] = Layout::column_of(i) == 0 ? low + high : tile_sum[row] + (low + high);
      set_pair<kElement, Layout>(probs, i, low, high);
    }
  }

  /// Takes in a KV tile that has been through `exponentiate`. If its P may have overflowed, it changes nothing and
  /// returns false in the whole warp.
  FMHA_DEVICE bool try_accumulate(const PerRow<Layout>& tile_sum) {
    bool too_large = false;
#pragma unroll
    for (int row = 0; row < Layout::kRows; ++row) too_large |= tile_sum[row] > kMaxTileSum;
    if (any_lane(too_large)) return false;
    accumulate(tile_sum);
    return true;
  }

  FMHA_DEVICE float reference(int row) const { return reference_[row]; }

  /// Lowers a row's reference, for `rebase` to start from. The caller has put O aside.
  FMHA_DEVICE void rewind(int row, float reference) {
    sum_[row] *= ex2(reference_[row] - reference);
    reference_[row] = reference;
  }

  FMHA_DEVICE RowTotal total(int row) const { return RowTotal::of(Layout::sum_over_row(sum_[row]), reference_[row]); }

 private:
  static constexpr bool kFp8 = kElement == Element::kE4m3;
  static constexpr int kStepScores = scores_per_step(kElement);
  /// No p is larger than the sum that it is part of, so this keeps P inside e4m3, or fp16.
  static constexpr float kMaxTileSum = kFp8 ? 448 : 1 << 15;
  /// Where `rebase` puts a row's largest p. e4m3 has little room below 1, and 56 equal scores of a thread still fit.
  static constexpr float kPeakLog2 = kFp8 ? 3 : 0;

  template <int kCount>
  FMHA_DEVICE static PerRow<Layout> row_maxima(const Registers<float, kCount>& scores) {
    PerRow<Layout> even, odd;  // two chains a row hide the latency
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      const int row = Layout::row_of(i);
      const bool first = Layout::column_of(i) == 0;
      even[row] = first ? scores[i] : fmaxf(even[row], scores[i]);
      odd[row] = first ? scores[i + 1] : fmaxf(odd[row], scores[i + 1]);
    }
#pragma unroll
    for (int row = 0; row < Layout::kRows; ++row) even[row] = fmaxf(even[row], odd[row]);
    return even;
  }

  template <int kPolyEighths>
  FMHA_DEVICE float probability(float score, int index) const {
    const float reference = reference_[Layout::row_of(index)];
    const bool by_polynomial = index * kPolyEighths % 8 < kPolyEighths;  // spread evenly
    return by_polynomial ? PolynomialExp2(scale_log2_, reference)(score) : ex2(fmaf(score, scale_log2_, -reference));
  }

  FMHA_DEVICE void accumulate(const PerRow<Layout>& tile_sum) {
#pragma unroll
    for (int row = 0; row < Layout::kRows; ++row) sum_[row] += tile_sum[row];
  }

  float scale_log2_;
  PerRow<Layout> reference_;
  PerRow<Layout> sum_;  ///< of this thread's columns only
};

}  // namespace fmha
