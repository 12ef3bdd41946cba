#include "core/number_format.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <vector>

namespace fmha {
namespace {

TEST(NumberFormat, KnowsTheLandmarks) {
  EXPECT_EQ(encode(1, DType::kBf16), 0x3f80);
  EXPECT_EQ(encode(-2, DType::kFp16), 0xc000);
  EXPECT_EQ(decode(0x0001, DType::kFp16), 0x1p-24F);
  EXPECT_EQ(decode(0x7bff, DType::kFp16), 65504);
  EXPECT_EQ(round_to(65519, DType::kFp16), 65504);
  EXPECT_TRUE(std::isinf(round_to(65520, DType::kFp16)));
  for (const DType dtype : {DType::kBf16, DType::kFp16}) {
    EXPECT_TRUE(std::isnan(decode(0xffff, dtype)));
    EXPECT_TRUE(std::isnan(round_to(NAN, dtype)));
  }
}

TEST(NumberFormat, RoundsEveryMidpointToEven) {
  for (const DType dtype : {DType::kBf16, DType::kFp16}) {
    for (uint32_t bits = 0; std::isfinite(decode(bits + 1, dtype)); ++bits) {
      const float middle = std::midpoint(decode(bits, dtype), decode(bits + 1, dtype));
      ASSERT_EQ(encode(decode(bits, dtype), dtype), bits);
      ASSERT_EQ(encode(middle, dtype), bits + bits % 2);
      ASSERT_EQ(encode(std::nextafter(middle, 0.0F), dtype), bits);
      ASSERT_EQ(encode(-std::nextafter(middle, INFINITY), dtype), 0x8000 + bits + 1);
    }
  }
}

TEST(NumberFormat, KnowsEveryFp8Code) {
  for (uint32_t bits = 0; bits < 256; ++bits) {
    const int exponent = static_cast<int>(bits >> 3 & 15);
    const auto fraction = static_cast<float>(bits & 7);
    const float size = exponent == 0 ? std::ldexp(fraction, -9) : std::ldexp(8 + fraction, exponent - 10);
    const auto code = static_cast<std::byte>(bits);
    float wide = 0;
    decode(&code, DType::kFp8, std::span(&wide, 1));
    ASSERT_EQ(encode(wide, DType::kFp8), bits);
    ASSERT_EQ(encode(decode(bits, DType::kFp8), DType::kFp8), bits);
    ASSERT_TRUE(bits % 128 == 127 ? std::isnan(wide) : wide == (bits < 128 ? size : -size)) << bits;
  }
}

TEST(NumberFormat, RoundsToFp8ByTiesToEvenAndSaturates) {
  for (uint32_t bits = 0; bits < 126; ++bits) {
    const float middle = std::midpoint(decode(bits, DType::kFp8), decode(bits + 1, DType::kFp8));
    ASSERT_EQ(encode(middle, DType::kFp8), bits + bits % 2);
    ASSERT_EQ(encode(std::nextafter(middle, 0.0F), DType::kFp8), bits);
    ASSERT_EQ(encode(-std::nextafter(middle, INFINITY), DType::kFp8), 0x80 + bits + 1);
  }
  for (const float large : {465.0F, 1e9F, INFINITY}) EXPECT_EQ(round_to(-large, DType::kFp8), -kFp8Largest);
}

TEST(NumberFormat, WidensARowAsItDoesEachElement) {
  std::vector<uint16_t> all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  std::vector<double> wide(all.size());
  for (const DType dtype : {DType::kBf16, DType::kFp16}) {
    decode(std::as_bytes(std::span(all)).data(), dtype, wide);
    for (const uint16_t bits : all)
      ASSERT_TRUE(wide[bits] == decode(bits, dtype) || (std::isnan(wide[bits]) && std::isnan(decode(bits, dtype))));
  }
}

}  // namespace
}  // namespace fmha
