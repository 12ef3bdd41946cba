#include "problem/pair_rules.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "problem/axes.hpp"

namespace fmha {
namespace {

constexpr std::array kMasks{"key <= position", "key < 9 || key / 16 == position / 16",
                            "(key / 8 + head) % 3 == sequence", "(key * 2654435761 + query) % 7 < 2", "key > sk"};

TEST(PairRules, CountsAndCoversAgreeWithTryingEveryPair) {
  std::mt19937 random(1);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int trial = 0; trial < 300; ++trial) {
    Problem problem{.batch = 2, .heads = 4, .kv_heads = 2, .sq = 1 + below(70), .sk = 1 + below(70)};
    problem.mask = Mask(trial % 3);
    problem.mask_expr = kMasks.at(trial % kMasks.size());
    if (below(2) == 0) problem.window_left = below(40);
    if (below(2) == 0) set_lengths(problem, {problem.sq, below(40)}, {below(40), problem.sk});
    const PairRules rules(problem);
    const int64_t first_query = below(problem.sq), first_key = below(problem.sk);
    const PairBox box{0, {0, 2}, {first_query, first_query + 12}, {first_key, first_key + 12}};
    int64_t pairs = 0;
    std::set<std::array<int64_t, 3>> keys;
    std::set<bool> in_box;
    for (int64_t plane = 0; plane < problem.batch * problem.heads; ++plane) {
      const int64_t batch = plane / problem.heads, head = plane % problem.heads;
      const Sequence sequence = problem.sequence(batch);
      for (int64_t i = 0; i < sequence.sq * sequence.sk; ++i) {
        const int64_t query = i / sequence.sk, key = i % sequence.sk;
        const bool shows = sequence.keys_of(query).contains(key) && rules.shows({batch, head, query, key});
        pairs += shows;
        if (shows) keys.insert({batch, head / problem.group(), key});
        if (plane < 2 && box.queries.contains(query) && box.keys.contains(key)) in_box.insert(shows);
      }
    }
    ASSERT_EQ(rules.counts().pairs, pairs) << id_of(problem);
    ASSERT_EQ(rules.counts().keys, std::ssize(keys)) << id_of(problem);
    ASSERT_EQ(rules.cover(box), !in_box.contains(true) ? Cover::kNone
                                : in_box.size() == 1   ? Cover::kAll
                                                       : Cover::kSome)
        << id_of(problem);
  }
}

TEST(PairRules, AlibisSlopesAreThoseOfThePaper) {
  EXPECT_EQ(alibi_slope(0, 8), 0.5);
  EXPECT_EQ(alibi_slope(7, 12), 1.0 / 256);
  EXPECT_DOUBLE_EQ(alibi_slope(8, 12), std::exp2(-0.5));
  EXPECT_DOUBLE_EQ(alibi_slope(11, 12), std::exp2(-3.5));
}

}  // namespace
}  // namespace fmha
