#pragma once

#include "ptx/math.cuh"

namespace fmha {

/// 2^(score * scale - reference) on the FMA units, for when the 16 `ex2` a clock of an SM are the limit.
/// It is within 1.2e-4 of the truth, exactly 0 from an exponent of -127 down, and infinite from 128 up.
class PolynomialExp2 {
 public:
  FMHA_DEVICE PolynomialExp2(float scale, float reference)
      : slope_(scale * (1 / kRange)), intercept_((kBias - reference) * (1 / kRange)) {}

  FMHA_DEVICE float operator()(float score) const {
    // Mapping the exponent's range onto [0, 1] lets the FMA that scales the score clamp it too.
    const float unit = fma_saturated(score, slope_, intercept_);
    const float rounded = fmaf(unit, kRange, kRounder - kBias);
    const float fraction = fmaf(unit, kRange, (kRounder - kBias) - rounded);
    const float mantissa = fmaf(fmaf(fmaf(0.05500893f, fraction, 0.24221097f), fraction, 0.69328293f), fraction, 1.0f);
    return __uint_as_float(__float_as_uint(mantissa) + (__float_as_uint(rounded) << kMantissaBits));
  }

 private:
  static constexpr int kMantissaBits = 23;
  static constexpr float kBias = 127;
  static constexpr float kRange = 255;
  /// Adding this rounds to a whole number, and leaves it in the low bits.
  static constexpr float kRounder = 1.5f * (1 << kMantissaBits);

  float slope_;
  float intercept_;
};

}  // namespace fmha
