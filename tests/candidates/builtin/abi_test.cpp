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
    const auto up_to = [&](int max) { return 1 + static_cast<int>(random() % max); };
    const int batch = up_to(4), batch_heads = up_to(7), tiles = up_to(6);
    const TileOrder order = TileOrder::of(batch, batch_heads, tiles, up_to(30));
    std::set<std::tuple<int, int, int>> seen;
    for (int index = 0; index < order.tiles; ++index) {
      const TileOrder::Place place = order.place_of(index);
      ASSERT_TRUE(place.batch < batch && place.packed_head < batch_heads && place.tile >= 0 && place.tile < tiles);
      seen.emplace(place.batch, place.packed_head, place.tile);
    }
    ASSERT_EQ(seen.size(), batch * batch_heads * tiles);
    ASSERT_EQ(order.place_of(order.tiles - order.later_group_heads.value).tile, 0);
  }
}

TEST(TileSplits, SplitsCoverEachKvTileOnceAndNoneIsEmpty) {
  for (int kv_tiles = 1; kv_tiles < 20; ++kv_tiles)
    for (int count = 2; count < 9; ++count) {
      const TileSplits splits = TileSplits::of(/*tiles=*/7, /*split_tiles=*/2, count);
      ASSERT_EQ(splits.items, 5 + 2 * count);
      ASSERT_EQ(splits.split_of(4), -1);
      std::multiset<int> covered;
      for (int item = 5 + count; item < splits.items; ++item) {
        ASSERT_EQ(splits.tile_of(item), 6);
        Tile tile{.kv_end = kv_tiles, .split = splits.split_of(item)};
        splits.narrow(tile);
        ASSERT_GT(tile.kv_tiles(), 0);
        for (int kv_tile = tile.kv_begin; kv_tile < tile.kv_end; ++kv_tile) covered.insert(kv_tile);
      }
      for (int kv_tile = 0; kv_tile < kv_tiles; ++kv_tile) ASSERT_EQ(covered.count(kv_tile), 1);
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
