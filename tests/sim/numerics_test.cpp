#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "core/random.hpp"
#include "sim/numerics/exp2.hpp"
#include "sim/numerics/float_format.hpp"

namespace fmha::sim {
namespace {

TEST(FloatFormat, EveryCodeSurvivesARoundTrip) {
  for (const FloatFormat& format : {kHalf, kBfloat, kE4m3, kE5m2}) {
    for (uint32_t code = 0; code < 2U << (format.exponent_bits + format.mantissa_bits); ++code) {
      if (std::isnan(format.decode(code))) continue;
      ASSERT_EQ(format.encode(format.decode(code)), code);
    }
  }
}

TEST(FloatFormat, RoundsAtItsLimits) {
  EXPECT_EQ(kE4m3.decode(0x7e), 448);
  EXPECT_EQ(kE4m3.encode(1e9, Rounding::kNearestEven, true), 0x7e);
  EXPECT_EQ(kHalf.encode(65519), 0x7bff);
  EXPECT_EQ(kHalf.encode(65520), 0x7c00);
  EXPECT_EQ(kHalf.encode(-1e9, Rounding::kUp), 0xfbff);
  EXPECT_EQ(kHalf.encode(0x1p-25), 0);
  EXPECT_EQ(kHalf.encode(0x1p-60, Rounding::kUp), 1);
}

TEST(FloatFormat, TheVectorConversionsAgreeWithTheGeneralOne) {
  for (uint32_t code = 0; code <= 0xffff; ++code) {
    const float value = half_to_float(static_cast<uint16_t>(code));
    ASSERT_TRUE(std::isnan(value) ? std::isnan(kHalf.decode(code)) : value == kHalf.decode(code)) << code;
  }
  Random random(7);
  for (int i = 0; i < 200'000; ++i) {
    const auto value = std::bit_cast<float>(static_cast<uint32_t>(random.next()) & (i % 2 == 0 ? ~0U : ~0xfffU));
    ASSERT_EQ(float_to_half(value), kHalf.encode(value)) << value;
    ASSERT_EQ(float_to_bfloat(value), kBfloat.encode(value)) << value;
  }
}

TEST(Exp2, IsExactAtIntegersAndCloseBetween) {
  for (int n = -149; n <= 127; ++n) ASSERT_EQ(approximate_exp2(static_cast<float>(n)), std::ldexp(1.0F, n));
  for (int step = -126'000; step < 127'999; step += 7) {
    const float x = static_cast<float>(step) / 1000;
    ASSERT_NEAR(approximate_exp2(x) / std::exp2(double{x}), 1, 0x1p-22) << x;
  }
  EXPECT_EQ(approximate_exp2(-INFINITY), 0);
  EXPECT_EQ(approximate_exp2(128), INFINITY);
  EXPECT_TRUE(std::isnan(approximate_exp2(NAN)));
}

}  // namespace
}  // namespace fmha::sim
