#include <gtest/gtest.h>

#include <random>
#include <set>
#include <tuple>

#include "abi/clipped_box.hpp"
#include "abi/panels.hpp"
#include "abi/tile_order.hpp"

namespace fmha::abi {
namespace {

TEST(Divisor, IsExactOverTheWholeRange) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000; ++trial) {
    const auto divisor = static_cast<i32>(trial < 1000 ? trial + 1 : (random() >> (2 + trial % 29)) + 1);
    const i32 last_multiple = INT32_MAX / divisor * divisor;
    for (const i32 dividend : {0, divisor - 1, divisor, last_multiple - 1, last_multiple, INT32_MAX, i32(random() / 2)})
      ASSERT_EQ(Divisor::of(divisor).quotient(dividend), dividend / divisor) << dividend << " / " << divisor;
  }
}

TEST(TileOrder, VisitsEachTileOnceAndEndsOnTheShortest) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 300; ++trial) {
    const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
    const int batch = up_to(4), planes = up_to(7), tiles = up_to(6);
    const TileOrder order = TileOrder::of(batch, planes, tiles, up_to(30));
    std::set<std::tuple<int, int, int>> seen;
    for (int index = 0; index < order.tiles; ++index) {
      const TileOrder::Place place = order.place_of(index);
      ASSERT_TRUE(place.batch < batch && place.plane < planes && place.tile >= 0 && place.tile < tiles);
      seen.emplace(place.batch, place.plane, place.tile);
    }
    ASSERT_EQ(seen.size(), batch * planes * tiles);
    ASSERT_EQ(order.place_of(order.tiles - order.later_planes.value).tile, 0);
  }
}

TEST(TileCuts, PartsCoverEachBlockOnceAndNoneIsEmpty) {
  for (int blocks = 1; blocks < 20; ++blocks)
    for (int parts = 2; parts < 9; ++parts) {
      const TileCuts cuts = TileCuts::of(/*tiles=*/7, /*workers=*/5, parts);
      ASSERT_EQ(cuts.items, 5 + 2 * parts);
      ASSERT_EQ(cuts.part_of(4), -1);
      std::multiset<int> covered;
      for (int item = 5 + parts; item < cuts.items; ++item) {
        ASSERT_EQ(cuts.tile_of(item), 6);
        Tile tile{.block_end = blocks, .part = cuts.part_of(item)};
        cuts.narrow(tile);
        ASSERT_GT(tile.blocks(), 0);
        for (int block = tile.block_begin; block < tile.block_end; ++block) covered.insert(block);
      }
      for (int block = 0; block < blocks; ++block) ASSERT_EQ(covered.count(block), 1);
    }
}

TEST(ClippedBox, LeavesJustTheWantedRowsInsideItsMapAndInTheirPlaces) {
  constexpr int kRows = 8, kBufferRows = 20;
  for (const int first : {0, 5, kBufferRows - 1})
    for (int begin = -2 * kRows; begin < 2 * kRows; ++begin)
      for (int end = begin > 0 ? kRows : -kRows; end < 2 * kRows; ++end) {
        const ClippedBox box = ClippedBox::of(first, kRows, begin, end);
        ASSERT_TRUE(box.origin >= -kRows && box.origin < ClippedBox::origin_end(kBufferRows, kRows));
        ASSERT_EQ(box.origin + box.row, first);
        for (int row = 0; row < kRows; ++row)
          ASSERT_EQ(box.row + row >= 0 && box.row + row < kRows, row >= begin && row < end) << begin << " " << end;
      }
}

TEST(WrappedHeads, ReachRowsOnBothSidesOfTheBase) {
  for (const i64 head_bytes : {16, 384, 1152})
    for (const int row : {-256, -1, 0, 1 << 26}) {
      const u64 offset = u64{WrappedHeads::kBias} * WrappedHeads::wrap_stride(head_bytes) +
                         WrappedHeads::index_of(row, 8, 3) * head_bytes;
      EXPECT_EQ(static_cast<i64>(offset), (row * 8 + 3) * head_bytes);
    }
}

TEST(Panels, SwizzleChunksByRow) {
  constexpr Panels kTile{.rows = 16, .columns = 128};
  EXPECT_EQ(kTile.offset(0, 8), 16);
  EXPECT_EQ(kTile.offset(1, 8), 128);
  EXPECT_EQ(kTile.offset(15, 65), 2048 + 15 * 128 + 7 * 16 + 2);
}

}  // namespace
}  // namespace fmha::abi
