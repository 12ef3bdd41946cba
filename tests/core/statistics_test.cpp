#include "core/statistics.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

namespace fmha {
namespace {

MedianEstimate estimate_for_ranks(int count) {
  std::vector<double> ranks(count);
  std::iota(ranks.rbegin(), ranks.rend(), 1);
  return estimate_median(ranks);
}

TEST(Median, MatchesTheTablesOfOrderStatistics) {
  for (const auto& [count, low, high] : {std::array{1, 1, 1}, {7, 1, 7}, {10, 2, 9}, {20, 6, 15}, {100, 40, 61}}) {
    const MedianEstimate estimate = estimate_for_ranks(count);
    EXPECT_EQ(estimate.median, (count + 1) / 2.0);
    EXPECT_EQ(estimate.low, low);
    EXPECT_EQ(estimate.high, high);
  }
}

TEST(Median, IntervalHoldsTheTrueMedianOfSkewedSamples) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> skewed(0, 1);
  int held = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<double> samples(25);
    for (double& sample : samples) sample = skewed(random);
    const MedianEstimate estimate = estimate_median(samples);
    held += estimate.low <= 1 && 1 <= estimate.high;
  }
  EXPECT_NEAR(held / 2000.0, 0.957, 0.015);
}

}  // namespace
}  // namespace fmha
