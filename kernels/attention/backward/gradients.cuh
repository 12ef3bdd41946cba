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

FMHA_DEVICE float unpack(u32 pair, bool upper) {
  if constexpr (kElement == Element::kFp16) return unpack_fp16(pair, upper);
  return __uint_as_float(upper ? pair & 0xffff0000 : pair << 16);
}

struct Weight {
  float p;
  float sloped;  ///< times the softcap's derivative: dS is this times dP - D
};

FMHA_DEVICE float capped(const BackwardParams& params, float score) {
  return kOperands.softcap ? softcap_tanh(score, params.cap_slope) : score;
}

FMHA_DEVICE float sloped(float p, float score) { return kOperands.softcap ? p * fmaxf(fmaf(-score, score, 1), 0) : p; }

/// `score` is capped, or -inf for a pair that is not visible. `lse` is as RowStats has it.
FMHA_DEVICE Weight weight_of(const BackwardParams& params, float score, float lse) {
  const float p = ex2(fmaf(score, params.scale_log2, lse));
  return {p, sloped(p, score)};
}

}  // namespace fmha::backward
