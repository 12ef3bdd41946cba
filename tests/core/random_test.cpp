#include "core/random.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

namespace fmha {
namespace {

TEST(Random, IsSplitMix64) { EXPECT_EQ(Random(0).next(), 0xe220a8397b1dcdaf); }

TEST(FillNormal, HasTheMomentsOfANormalAndNoNeighbourKnowsAnother) {
  constexpr int64_t kCount = 200'001;
  Tensor tensor(DType::kFp16, {1, kCount});
  fill_normal(tensor, 2, Random(1));
  double mean = 0, variance = 0, kurtosis = 0, correlation = 0, before = 0;
  for (int64_t i = 0; i < kCount; ++i) {
    const double x = tensor.at(0, i) / 2;
    mean += x / kCount;
    variance += x * x / kCount;
    kurtosis += std::pow(x, 4) / kCount;
    correlation += x * before / kCount;
    before = x;
  }
  EXPECT_NEAR(mean, 0, 0.01);
  EXPECT_NEAR(variance, 1, 0.015);
  EXPECT_NEAR(kurtosis, 3, 0.1);
  EXPECT_NEAR(correlation, 0, 0.01);
}

TEST(FillNormal, RepeatsWithItsSeedAndNotFromChunkToChunk) {
  Tensor first(DType::kBf16, {2, 1 << 20}), second(DType::kBf16, {2, 1 << 20});
  fill_normal(first, 1, Random(1));
  fill_normal(second, 1, Random(1));
  EXPECT_TRUE(std::ranges::equal(first.bytes(), second.bytes()));
  EXPECT_FALSE(std::ranges::equal(first.row_bytes(0), first.row_bytes(1)));
  fill_normal(second, 1, Random(1).fork(0));
  EXPECT_FALSE(std::ranges::equal(first.bytes(), second.bytes()));
}

}  // namespace
}  // namespace fmha
