#pragma once

#include "ptx/math.cuh"

namespace fmha {

/// Bytes `kLow` and `kHigh` of four e4m3 values, exactly, as a pair of a 16-bit type.
///
/// Only fp16 has an instruction for this, and only from sm_89 on. Elsewhere the bits are moved into place and a
/// product corrects the exponent's bias; that reads e4m3's NaN as 480.
template <Element kTo, int kLow, int kHigh>
FMHA_DEVICE u32 widen_pair(u32 bytes) {
  if constexpr (kTo == Element::kFp16 && kConvertsE4m3) {
    return e4m3_pair_to_fp16(permute_bytes(bytes, kLow | kHigh << 4));
  } else {
    constexpr u32 kBothHalves = 0x10001, kSign = 0x8000, kMagnitude = 0x7f;
    constexpr int kMantissaBits = kTo == Element::kBf16 ? 7 : 10, kE4m3MantissaBits = 3;
    constexpr int kBias = kTo == Element::kBf16 ? 127 : 15, kE4m3Bias = 7;
    constexpr int kShift = kMantissaBits - kE4m3MantissaBits;
    const u32 sign_extended =
        permute_bytes(bytes, kLow | (kLow | kSignOfByte) << 4 | kHigh << 8 | (kHigh | kSignOfByte) << 12);
    const u32 placed = sign_extended << kShift & (kSign | kMagnitude << kShift) * kBothHalves;
    return fma_pairs<kTo>(placed, ((2 * kBias - kE4m3Bias) << kMantissaBits) * kBothHalves, kSign * kBothHalves);
  }
}

/// Eight e4m3 values, in order.
template <Element kTo>
FMHA_DEVICE Words4 widen_words(u32 first, u32 second) {
  return {widen_pair<kTo, 0, 1>(first), widen_pair<kTo, 2, 3>(first), widen_pair<kTo, 0, 1>(second),
          widen_pair<kTo, 2, 3>(second)};
}

}  // namespace fmha
