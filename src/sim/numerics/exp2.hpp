#pragma once

#include <bit>
#include <cstdint>

namespace fmha::sim {

/// 2^x within 2 ulp, and exact at integers. It has no branches, so that a loop over lanes vectorises.
inline float approximate_exp2(float x) {
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  const float clamped = x < -160.0F ? -160.0F : (x > 130.0F ? 130.0F : x);
  const float shifted = clamped + kRounder;
  const float f = clamped - (shifted - kRounder);

  // The Taylor series of 2^f, for f within a half of zero.
  float power = 1.5252733804e-5F;
  power = power * f + 1.5403530393e-4F;
  power = power * f + 1.3333558146e-3F;
  power = power * f + 9.6181291076e-3F;
  power = power * f + 5.5504108665e-2F;
  power = power * f + 2.4022650696e-1F;
  power = power * f + 6.9314718056e-1F;
  power = power * f + 1.0F;

  // Two factors, as the whole exponent may be out of range where the result is subnormal or infinite.
  const auto exponent = static_cast<int32_t>(std::bit_cast<uint32_t>(shifted) - std::bit_cast<uint32_t>(kRounder));
  const auto two_to = [](int32_t n) { return std::bit_cast<float>(static_cast<uint32_t>(n + 127) << 23); };
  const int32_t half = exponent >> 1;
  return power * two_to(half) * two_to(exponent - half);
}

}  // namespace fmha::sim
