#pragma once

#include "ptx/float_pair.cuh"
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
    return scaled(fmaf(fmaf(fmaf(kCubic, fraction, kSquare), fraction, kLinear), fraction, 1.0f), rounded);
  }

  /// The same for two scores, in fewer instructions. From sm_100 on.
  FMHA_DEVICE FloatPair operator()(FloatPair scores) const {
    const auto both = [](float value) { return FloatPair::both(value); };
    const FloatPair unit{fma_saturated(scores.low, slope_, intercept_), fma_saturated(scores.high, slope_, intercept_)};
    const FloatPair rounded = fma(unit, both(kRange), both(kRounder - kBias));
    const FloatPair fraction = fma(unit, both(kRange), both(kRounder - kBias) - rounded);
    const FloatPair mantissa =
        fma(fma(fma(both(kCubic), fraction, both(kSquare)), fraction, both(kLinear)), fraction, both(1));
    return {scaled_on_alu(mantissa.low, rounded.low), scaled_on_alu(mantissa.high, rounded.high)};
  }

  /// Changes no result, but ptxas cannot start later polynomials before it has `value`. The grid's y must be 1.
  FMHA_DEVICE void wait_for(float value) {
    intercept_ = __uint_as_float(__float_as_uint(intercept_) | (__float_as_uint(value) & blockIdx.y));
  }

 private:
  FMHA_DEVICE static float scaled(float mantissa, float rounded) {
    return __uint_as_float(__float_as_uint(mantissa) + (__float_as_uint(rounded) << kMantissaBits));
  }

  /// The same in one instruction of the ALU. For a plain shift ptxas takes an IMAD, which the FMA units run.
  FMHA_DEVICE static float scaled_on_alu(float mantissa, float rounded) {
    return __uint_as_float(__float_as_uint(mantissa) + __funnelshift_l(0, __float_as_uint(rounded), kMantissaBits));
  }

  static constexpr float kCubic = 0.05500893f, kSquare = 0.24221097f, kLinear = 0.69328293f;
  static constexpr int kMantissaBits = 23;
  static constexpr float kBias = 127;
  static constexpr float kRange = 255;
  /// Adding this rounds to a whole number, and leaves it in the low bits.
  static constexpr float kRounder = 1.5f * (1 << kMantissaBits);

  float slope_;
  float intercept_;
};

}  // namespace fmha
