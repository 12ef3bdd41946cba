#include "candidates/builtin/unit_line.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "candidates/builtin/attention_arguments.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

constexpr int kB200Sms = 148;

abi::Sm100DecodeConfig decode_config(const Problem& problem) {
  return {.operands = operands_of(problem), .tile_m = 4, .tile_n = 128, .box_rows = 128};
}

TEST(UnitLine, EveryBatchSizeKeepsMostSmsReading) {
  for (int64_t batch = 1; batch <= 300; ++batch) {
    const Problem problem{.batch = batch, .heads = 32, .kv_heads = 8, .sk = 65536, .hd = 128, .hdv = 128};
    const UnitLine line(problem, decode_config(problem), 0);
    const int64_t ctas = ceil_div(line.tiles(), quickest_cut(line, decode_config(problem), kB200Sms).cta_tiles);
    EXPECT_LE(ctas, kB200Sms) << batch;
    EXPECT_GE(ctas, kB200Sms * 3 / 5) << batch;
  }
}

/// For each KV tile of the line, the tile at which its unit begins.
std::vector<int> unit_begins(const UnitLine& line) {
  std::vector<int> begins;
  for (const abi::UnitRun& run : line.runs())
    for (int begin = run.begin; begin < run.end; begin += run.unit_tiles.value)
      begins.insert(begins.end(), run.unit_tiles.value, begin);
  return begins;
}

void expect_cover(const UnitLine& line, const std::vector<abi::Stretch>& stretches) {
  const std::vector<int> units = unit_begins(line);
  std::vector<int> owners;
  for (int cta = 0; cta < std::ssize(stretches); ++cta) {
    ASSERT_EQ(stretches[cta].begin, std::ssize(owners));
    ASSERT_GT(stretches[cta].end, stretches[cta].begin);
    owners.resize(stretches[cta].end, cta);
  }
  ASSERT_EQ(owners.size(), units.size());
  const auto end_of_sharers = [&](int tile) {
    return owners[std::ranges::upper_bound(units, units[tile]) - units.begin() - 1] + 1;
  };
  for (const abi::Stretch& stretch : stretches) {
    EXPECT_EQ(line.runs().at(stretch.run_index).begin, stretch.run.begin);
    EXPECT_LE(stretch.run.begin, stretch.begin);
    EXPECT_GT(stretch.run.end, stretch.begin);
    EXPECT_GE(stretch.run.unit_tiles.value * 128, stretch.run.keys);
    EXPECT_EQ(stretch.first_sharer, owners[units[stretch.begin]]);
    EXPECT_EQ(stretch.first_unit_end, end_of_sharers(stretch.begin));
    EXPECT_EQ(stretch.last_unit_end, end_of_sharers(stretch.end - 1));
  }
}

TEST(UnitLine, StretchesCoverARaggedBatchAndKnowWhoSharesTheirUnits) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto below = [&](int64_t end) { return std::uniform_int_distribution<int64_t>(0, end - 1)(random); };
  for (int round = 0; round < 200; ++round) {
    Problem problem{.heads = 6, .kv_heads = 2};
    set_lengths(problem, {below(4), 1, below(2), below(9)}, {below(3000), below(3000), 0, below(300)});
    const UnitLine line(problem, decode_config(problem), 0);
    expect_cover(line, line.equal_stretches(1 + below(20)));
    const auto ctas = static_cast<int>(1 + below(kB200Sms));
    const std::vector<abi::Stretch> balanced = line.balanced_stretches(ctas, 1 + below(9));
    EXPECT_LE(std::ssize(balanced), ctas);
    expect_cover(line, balanced);
  }
}

TEST(UnitLine, ShortUnitsCountAsLongerOnes) {
  Problem problem{.heads = 8, .kv_heads = 8};
  set_lengths(problem, {1, 1}, {1, 512});
  const UnitLine line(problem, decode_config(problem), 0);
  EXPECT_EQ(line.balanced_stretches(2, 1).front().end, 20);
  EXPECT_EQ(line.balanced_stretches(2, 4).front().end, 8);
}

}  // namespace
}  // namespace fmha
