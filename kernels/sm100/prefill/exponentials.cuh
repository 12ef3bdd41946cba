#pragma once

#include "attention/softmax.cuh"
#include "ptx/float_pair.cuh"
#include "sm100/prefill/buffers.cuh"

namespace fmha::prefill {

using Scores = Registers<float, kUmmaKeys>;

/// The largest p that is handed to an MMA. It is far inside bf16, and fits fp16 too.
constexpr float kMaxP = kElement == Element::kE4m3 ? 448 : 1 << 15;

/// The largest of a row's scores for the keys [kBegin, kEnd).
template <int kBegin, int kEnd>
FMHA_DEVICE float largest(const Scores& scores) {
  constexpr int kChains = 4;  // which hide the latency
  Registers<float, kChains> most;
#pragma unroll
  for (int i = kBegin; i < kEnd; ++i)
    most[i % kChains] = i < kBegin + kChains ? scores[i] : fmaxf(most[i % kChains], scores[i]);
  return fmaxf(fmaxf(most[0], most[1]), fmaxf(most[2], most[3]));
}

/// The reference under which a row's P fits its type.
///
/// e4m3 has little room below 1, so it puts the largest p at 8, where 32 equal scores still pass the check of their
/// sum. Models often give a sequence's first keys far higher scores than the rest. Those keys may go up to 256, so that
/// they do not push all later ones out of e4m3's range.
FMHA_DEVICE float reference_for(const Scores& scores, float scale_log2) {
  if constexpr (kElement != Element::kE4m3) return largest<0, kUmmaKeys>(scores) * scale_log2;
  constexpr int kFirstKeys = 16;
  constexpr float kPeakLog2 = 3, kFirstPeakLog2 = 8;
  return fmaxf(largest<0, kFirstKeys>(scores) * scale_log2 - kFirstPeakLog2,
               largest<kFirstKeys, kUmmaKeys>(scores) * scale_log2 - kPeakLog2);
}

/// One row's p = 2^(score * scale_log2 - reference) for one KV tile, and their sum, two keys at a time.
class Exponentials {
 public:
  FMHA_DEVICE Exponentials(float scale_log2, float reference)
      : scale_log2_(scale_log2), reference_(reference), polynomial_(scale_log2, reference) {}

  /// P for the keys [kBegin, kEnd), packed as tensor memory holds it. The first call starts at key 0.
  ///
  /// ptxas would start all the polynomials first, as they are the longest chains, and leave `ex2` idle meanwhile. So
  /// each run of them is made to wait for an `ex2` of the run before.
  template <int kBegin, int kEnd>
  FMHA_DEVICE Registers<u32, (kEnd - kBegin) / kKeysPerColumn> of(const Scores& scores) {
    constexpr int kRunKeys = kEarlyKeys < kUmmaKeys ? 8 : 16;
    Registers<u32, (kEnd - kBegin) / kKeysPerColumn> probs;
    float pace;
#pragma unroll
    for (int key = kBegin; key < kEnd; key += 2) {
      const int pair = key / 2;
      if (key % kRunKeys == 0 && key > kBegin && kConfig.poly_eighths < 8) polynomial_.wait_for(pace);
      const FloatPair p = pair_of({scores[key], scores[key + 1]}, pair);
      if (key % kRunKeys == 0) pace = p.low;
      sums_[pair % 2] = pair < 2 ? p : sums_[pair % 2] + p;
      u32& word = probs[(key - kBegin) / kKeysPerColumn];
      if constexpr (kElement == Element::kE4m3)
        pack_e4m3_pair(word, pair % 2, p.low, p.high);
      else
        word = pack_pair<kElement>(p.low, p.high);
    }
    return probs;
  }

  /// After the early keys: no p of the KV tile is larger than this. An early one is no larger than the sum that it is
  /// part of. The late keys have no sum yet, so it takes their maximum.
  FMHA_DEVICE float bound(const Scores& scores) const {
    float most = fmaxf(sums_[0].low, sums_[0].high);
    if constexpr (kEarlyKeys < kUmmaKeys)
      most = fmaxf(most, ex2(fmaf(largest<kEarlyKeys, kUmmaKeys>(scores), scale_log2_, -reference_)));
    return fmaxf(fmaxf(most, sums_[1].low), sums_[1].high);
  }

  FMHA_DEVICE float sum() const {
    const FloatPair both = sums_[0] + sums_[1];
    return both.low + both.high;
  }

 private:
  FMHA_DEVICE FloatPair pair_of(FloatPair scores, int pair) const {
    const bool by_polynomial = (pair + 1) * kConfig.poly_eighths % 8 < kConfig.poly_eighths;  // spread evenly
    if (by_polynomial) return polynomial_(scores);
    const FloatPair exponents = fma(scores, FloatPair::both(scale_log2_), FloatPair::both(-reference_));
    return {ex2(exponents.low), ex2(exponents.high)};
  }

  float scale_log2_;
  float reference_;
  PolynomialExp2 polynomial_;
  FloatPair sums_[2];
};

}  // namespace fmha::prefill
