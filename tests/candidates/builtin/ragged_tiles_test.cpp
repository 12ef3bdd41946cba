#include "candidates/builtin/ragged_tiles.hpp"

#include <gtest/gtest.h>

#include <array>

namespace fmha {
namespace {

using BatchPlaneTile = std::array<int, 3>;

std::vector<BatchPlaneTile> order_of(int64_t section_bytes) {
  Problem problem{.heads = 2, .kv_heads = 2, .mask = Mask::kCausal};
  set_lengths(problem, {10, 0, 100}, {80, 500, 100});
  std::vector<BatchPlaneTile> order;
  for (const auto& place : ragged_tiles(problem, {.slab_rows = 64, .slabs = 1, .cluster = 1, .pack = 1}, section_bytes))
    order.push_back({place.batch, place.plane, place.tile});
  return order;
}

TEST(RaggedTiles, OnlyThoseWithQueriesLongestFirst) {
  const std::vector<BatchPlaneTile> expected{{2, 0, 1}, {2, 1, 1}, {0, 0, 0}, {0, 1, 0}, {2, 0, 0}, {2, 1, 0}};
  EXPECT_EQ(order_of(1 << 20), expected);
}

TEST(RaggedTiles, AKvHeadsTilesStayTogetherWhereTheL2HoldsNoMore) {
  const std::vector<BatchPlaneTile> expected{{2, 1, 1}, {2, 1, 0}, {2, 0, 1}, {2, 0, 0}, {0, 1, 0}, {0, 0, 0}};
  EXPECT_EQ(order_of(0), expected);
}

}  // namespace
}  // namespace fmha
