#pragma once

#include "attention/softmax.cuh"

namespace fmha {

/// Four columns of one row of O over some of the keys, already divided by their sum.
struct Piece {
  Floats4 values;
  float log2_sum;  ///< -inf if there were no keys, and then the values are 0
};

/// The piece over all the keys of `load(0)` to `load(count - 1)`. The order is fixed, so the result repeats bit for
/// bit. `kBatch` loads are in flight at once.
template <int kBatch, class Load>
FMHA_DEVICE Piece merge_pieces(int count, Load load) {
  float reference = kNoKeyYet;
  float total = 0;
  Floats4 sum{};
  for (int first = 0; first < count; first += kBatch) {
    Piece batch[kBatch];
    float raised = reference;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) batch[i] = first + i < count ? load(first + i) : Piece{{}, -kInfinity};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) raised = fmaxf(raised, batch[i].log2_sum);

    if (first > 0) {
      const float correction = ex2(reference - raised);
      total *= correction;
#pragma unroll
      for (int column = 0; column < 4; ++column) sum[column] *= correction;
    }
    reference = raised;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const float weight = ex2(batch[i].log2_sum - reference);
      total += weight;
#pragma unroll
      for (int column = 0; column < 4; ++column) sum[column] = fmaf(weight, batch[i].values[column], sum[column]);
    }
  }
  const RowTotal row = RowTotal::of(total, reference);
  return {{sum[0] * row.inverse_sum, sum[1] * row.inverse_sum, sum[2] * row.inverse_sum, sum[3] * row.inverse_sum},
          row.log2_sum};
}

}  // namespace fmha
