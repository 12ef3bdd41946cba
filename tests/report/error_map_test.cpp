#include "report/error_map.hpp"

#include <gmock/gmock.h>

#include <cmath>

namespace fmha {
namespace {

using testing::HasSubstr;

const ErrorMap kMap{.head = 3, .cell_rows = 8, .cell_columns = 2, .ratios = {{1, 1.5, 50}, {-1, 1e9, INFINITY}}};

TEST(ErrorMap, ShadesEachCellByItsRatio) {
  EXPECT_THAT(error_map_lines(kMap), testing::ElementsAre(HasSubstr("head 3, in cells of 8 by 2"), "      0  .+x",
                                                          "      8  ?#N", HasSubstr("N NaN or infinite")));
  EXPECT_THAT(error_map_html(kMap), HasSubstr("<title>from row 0, column 4: 50 times the bound</title>"));
}

TEST(ErrorMap, IsLeftOutWhereOIsRight) {
  for (const ErrorMap& map : {ErrorMap{}, ErrorMap{.ratios = {{0.5, -1}}}}) {
    EXPECT_TRUE(error_map_lines(map).empty());
    EXPECT_EQ(error_map_html(map), "");
  }
}

}  // namespace
}  // namespace fmha
