#pragma once

#include "abi/backward.hpp"
#include "attention/fragment.cuh"
#include "attention/logits.cuh"
#include "ptx/memory.cuh"

// The mathematics of one pair of a query and a key, which every backward kernel shares.

namespace fmha::backward {

FMHA_DEVICE Band band_of(const Words4& words) { return {i32(words[0]), i32(words[1]), i32(words[2]), i32(words[3])}; }

FMHA_DEVICE Band band_of(const BackwardParams& params, int batch) {
  return kOperands.ragged ? band_of(load_constant_words(params.bands + batch * sizeof(Band))) : params.band;
}

struct Weight {
  float p;
  float sloped;  ///< times the softcap's derivative: dS is this times dP - D
};

/// `lse` is as RowStats has it. A pair that is not visible has no weight, whatever its score.
FMHA_DEVICE Weight weight_of(const BackwardParams& params, float score, float lse, bool is_visible = true) {
  if constexpr (kOperands.softcap) score = softcap_tanh(score, params.cap_slope);
  const float p = ex2(is_visible ? fmaf(score, params.scale_log2, lse) : -kInfinity);
  return {p, kOperands.softcap ? p * fmaf(-score, score, 1) : p};
}

}  // namespace fmha::backward
