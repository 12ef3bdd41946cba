#pragma once

#include "abi/attention.hpp"
#include "attention/operands.cuh"
#include "attention/softmax.cuh"
#include "ptx/memory.cuh"

// What some models do to the logits. Each is nothing unless the problem asks for it.

namespace fmha {

/// The tanh under a softcap. `tanh.approx` has 11 bits, too few once a cap of 50 scales them.
FMHA_DEVICE float softcap_tanh(float score, float cap_slope) { return fmaf(rcp(ex2(score * cap_slope) + 1), -2, 1); }

/// Replaces each score by its tanh, before the mask.
template <int kCount>
FMHA_DEVICE void apply_softcap(Registers<float, kCount>& scores, const AttentionShape& shape) {
  if constexpr (kOperands.softcap) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) scores[i] = softcap_tanh(scores[i], shape.cap_slope);
  }
}

/// A finished row's total, once its head's sink has joined the denominator.
FMHA_DEVICE RowTotal with_sink(const RowTotal& total, const AttentionShape& shape, int head) {
  if constexpr (!kOperands.sinks) return total;
  const float sink = __uint_as_float(load_constant_word(shape.sinks + head * sizeof(float))) * kLog2E;
  const float reference = fmaxf(fmaxf(total.log2_sum, sink), kNoKeyYet);
  const float keys = ex2(total.log2_sum - reference);
  // The minimum turns an infinite sink's NaN into 0.
  const RowTotal both = RowTotal::of(keys + ex2(fminf(sink - reference, 0)), reference);
  return {total.inverse_sum * keys * both.inverse_sum, both.log2_sum};
}

}  // namespace fmha
