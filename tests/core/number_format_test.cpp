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
