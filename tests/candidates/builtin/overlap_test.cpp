#include "candidates/builtin/overlap.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace fmha {
namespace {

std::vector<TileCost> streamed_then_computed(size_t streamed, size_t computed, double time) {
  std::vector<TileCost> tiles(streamed, {time, true});
  tiles.insert(tiles.end(), computed, {time, false});
  return tiles;
}

TEST(Overlap, LeavesOneKindOfTileAsItIs) {
  EXPECT_FALSE(overlap_tiles(streamed_then_computed(9, 0, 1), {.workers = 4, .saturating = 2, .splits = 2}));
  EXPECT_FALSE(overlap_tiles(streamed_then_computed(0, 9, 1), {.workers = 4, .saturating = 2, .splits = 2}));
}

TEST(Overlap, ComputesOnTheWorkersThatTheMemoryCannotFeed) {
  // As given, these take 8 + 4. With two workers on each kind, they take 8.
  const auto overlap = overlap_tiles(streamed_then_computed(4, 4, 4), {.workers = 4, .saturating = 2});
  ASSERT_TRUE(overlap);
  EXPECT_THAT(std::span(overlap->order).first(4), testing::UnorderedElementsAre(0, 1, 4, 5));
}

TEST(Overlap, SplitsAStreamedTileThatWouldEndAlone) {
  const auto overlap = overlap_tiles({{{8, true}, {1, false}}}, {.workers = 8, .saturating = 4, .splits = 4});
  ASSERT_TRUE(overlap);
  EXPECT_EQ(overlap->split_tiles, 1);
}

TEST(Overlap, HasEachTileOnceAndSplitsOnlyStreamedOnes) {
  std::mt19937 random(1);
  int reordered = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<TileCost> tiles(random() % 40);
    for (TileCost& tile : tiles) tile = {1.0 + static_cast<double>(random() % 9), random() % 2 == 0};
    auto overlap =
        overlap_tiles(tiles, {.workers = 1 + trial % 9, .saturating = 0.5 + trial % 4, .splits = 1 + trial % 3});
    if (!overlap) continue;
    ++reordered;
    const auto is_streamed = [&](size_t i) { return tiles[i].is_streamed; };
    ASSERT_TRUE(std::ranges::all_of(std::span(overlap->order).last(overlap->split_tiles), is_streamed));
    std::vector<size_t> expected(tiles.size());
    std::iota(expected.begin(), expected.end(), 0);
    for (std::vector<size_t>* indices : {&overlap->order, &expected})
      std::ranges::stable_partition(*indices, is_streamed);
    ASSERT_EQ(overlap->order, expected);
  }
  EXPECT_GT(reordered, 20);
}

}  // namespace
}  // namespace fmha
