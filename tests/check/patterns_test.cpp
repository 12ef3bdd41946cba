#include "check/patterns.hpp"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <set>

#include "check/indices.hpp"
#include "check/unused_rows.hpp"
#include "core/error.hpp"
#include "support/plain_attention.hpp"

namespace fmha {
namespace {

Inputs inputs_of(Pattern pattern, const Problem& problem) {
  Inputs inputs(problem);
  fill_pattern(pattern, problem, Random(1), inputs);
  return inputs;
}

TEST(Patterns, TheDefaultLeavesOutClassicAndFlatAndATypoGetsASuggestion) {
  EXPECT_EQ(patterns_named({}).size(), pattern_names().size() - 2);
  EXPECT_THAT(patterns_named({}), testing::Not(testing::Contains(Pattern::kClassic)));
  EXPECT_THAT([] { patterns_named({"guass"}); }, testing::ThrowsMessage<InputError>(testing::HasSubstr("'gauss'")));
}

TEST(Patterns, ClassicInputsAreThoseOfGlibc) {
#ifndef __GLIBC__
  GTEST_SKIP() << "this C library has another rand";
#endif
  const Problem problem{.sk = 130};
  const Inputs inputs = inputs_of(Pattern::kClassic, problem);
  srand(42);
  const auto next = [] {
    const float value = static_cast<float>(rand() % 100) / 100.0F - 0.5F;
    return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & 0xffff0000);
  };
  for (int64_t d = 0; d < 64; ++d) ASSERT_EQ(inputs.q.at(0, d), next());
  for (int64_t i = 0; i < 130 * 64; ++i) ASSERT_EQ(inputs.k.at(i / 64, i % 64), next());
  for (int64_t i = 0; i < 130 * 64; ++i) ASSERT_EQ(inputs.v.at(i % 130, i / 130), next());
}

TEST(Patterns, TheOffsetHoldsAtAnyScale) {
  for (const double scale : {0.125, 0.01, 0.3}) {
    const Problem problem{.sk = 1, .scale = scale};
    EXPECT_NEAR(plain_attention(problem, inputs_of(Pattern::kOffset, problem), {}).lse, -121, 8);
  }
}

TEST(Patterns, EachBlockOfTheCombShowsInItsOwnColumn) {
  const Problem problem{.sk = 5 * kCombTileKeys - 9};
  const std::vector<double> o = plain_attention(problem, inputs_of(Pattern::kComb, problem), {}).o;
  for (size_t d = 0; d < o.size(); ++d) EXPECT_NEAR(o[d], d < 5 ? 0.2 : 0, d < 5 ? 0.05 : 0);
}

TEST(Patterns, TheCombShowsEachBlockWhereVIsAPartOfK) {
  const Problem problem{.sk = 5 * kCombTileKeys, .hd = 72, .shared_kv = true};
  const std::vector<double> o = plain_attention(problem, inputs_of(Pattern::kComb, problem), {}).o;
  for (size_t d = 0; d < o.size(); ++d) EXPECT_NEAR(o[d], d < 5 ? 0.2 : 0, d < 5 ? 0.05 : 0);
}

TEST(Lists, NameDistinctKeysBeforeTheWindowAndHaveEveryKindOfGap) {
  const Problem problem{.batch = 2, .sq = 200, .sk = 220, .mask = Mask::kCausal, .window = 30, .topk = 70};
  for (const Pattern pattern : patterns_named({})) {
    Inputs inputs = inputs_of(pattern, problem);
    std::set<std::string> kinds;
    for (int64_t token = 0; token < problem.sq; ++token) {
      const auto list = inputs.indices_of({1, token});
      std::set<int32_t> keys;
      for (const int32_t key : list)
        ASSERT_TRUE(key == kNoKey || (key >= 0 && key < problem.first_visible_key(token) && keys.insert(key).second));
      if (problem.first_visible_key(token) >= problem.topk)
        kinds.insert(keys.empty()                 ? "empty"
                     : keys.size() == list.size() ? "full"
                     : list[0] == kNoKey          ? "late"
                                                  : "gaps");
    }
    EXPECT_THAT(kinds, testing::ElementsAre("empty", "full", "gaps", "late")) << name_of(pattern);
  }
}

TEST(Lists, TheWorkIsThatOfFullOnes) {
  for (const int64_t sq : {1, 4, 900}) {
    const Problem problem{.sq = sq, .sk = 1000, .mask = Mask::kCausal, .window = 20, .topk = 300};
    Inputs inputs(problem);
    fill_full_indices(problem, Random(1), inputs);
    const Attended counted = attended_in(problem, problem.sequence(0));
    EXPECT_EQ(counted.pairs, 20 * sq + std::ranges::count_if(inputs.indices, [](int32_t key) { return key >= 0; }));
    EXPECT_NEAR(counted.keys, std::ranges::count(keys_in_use(problem, inputs), true), sq == 4 ? 40 : 0);
  }
}

TEST(Patterns, KeysThatNoListNamesArePoisoned) {
  const Problem problem{.sq = 2, .sk = 50, .dtype = DType::kFp8, .topk = 6};
  Inputs inputs = inputs_of(Pattern::kOffset, problem);
  poison_unused_rows(problem, inputs);
  for (int32_t key = 0; key < 50; ++key)
    EXPECT_EQ(std::isnan(inputs.v.at(key, 0)), std::ranges::count(inputs.indices, key) == 0);
}

TEST(Patterns, OnlyUnseenKeysArePoisoned) {
  const Problem problem{.batch = 2, .sq = 3, .sk = 5, .mask = Mask::kCausalTopLeft};
  Inputs inputs = inputs_of(Pattern::kRising, problem);
  poison_unused_rows(problem, inputs);
  for (int64_t row = 0; row < 10; ++row) {
    EXPECT_EQ(std::isnan(inputs.k.at(row, 63)), row % 5 >= 3);
    EXPECT_EQ(std::isnan(inputs.v.at(row, 0)), row % 5 >= 3);
  }
}

}  // namespace
}  // namespace fmha
