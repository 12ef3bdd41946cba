#include "candidates/builtin/ragged_tiles.hpp"

#include <gtest/gtest.h>

#include <array>

namespace fmha {
namespace {

using BatchHeadTile = std::array<int, 3>;

std::vector<BatchHeadTile> order_of(int64_t l2_group_bytes) {
  Problem problem{.heads = 2, .kv_heads = 2, .mask = Mask::kCausal};
  set_lengths(problem, {10, 0, 100}, {80, 500, 100});
  std::vector<BatchHeadTile> order;
  for (const auto& place : ragged_tiles(problem, {.subtile_rows = 64, .subtiles = 1, .cluster = 1, .pack = 1},
                                        l2_group_bytes, /*workers=*/132, /*splits=*/1)
                               .places)
    order.push_back({place.batch, place.packed_head, place.tile});
  return order;
}

TEST(RaggedTiles, OnlyThoseWithQueriesLongestFirst) {
  const std::vector<BatchHeadTile> expected{{2, 0, 1}, {2, 1, 1}, {0, 0, 0}, {0, 1, 0}, {2, 0, 0}, {2, 1, 0}};
  EXPECT_EQ(order_of(1 << 20), expected);
}

TEST(RaggedTiles, AKvHeadsTilesStayTogetherWhereTheL2HoldsNoMore) {
  const std::vector<BatchHeadTile> expected{{2, 1, 1}, {2, 1, 0}, {2, 0, 1}, {2, 0, 0}, {0, 1, 0}, {0, 0, 0}};
  EXPECT_EQ(order_of(0), expected);
}

}  // namespace
}  // namespace fmha
