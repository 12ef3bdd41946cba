#include "check/explain/row_finder.hpp"

#include <gtest/gtest.h>

#include <numeric>

#include "core/number_format.hpp"
#include "core/random.hpp"

namespace fmha::explaining {
namespace {

constexpr int kRows = 300;
constexpr int kColumns = 128;
constexpr int kDepth = 32;

/// Some rows and columns of a random tensor.
struct Cut {
  Cut(DType dtype, uint64_t seed) : random(seed), tensor(kRows, kColumns), rows(16), columns(kDepth) {
    Tensor values(dtype, {kRows, kColumns});
    fill_normal(values, 1, random.fork('t'));
    for (int row = 0; row < kRows; ++row) values.read_row(row, &tensor.at(row, 0));
    for (int& row : rows) row = static_cast<int>(random.below(kRows));
    std::iota(columns.begin(), columns.end(), random.below(kColumns / kDepth) * kDepth);
  }

  FloatMatrix operand(float factor = 1) const {
    FloatMatrix matrix(static_cast<int>(rows.size()), kDepth);
    for (int line = 0; line < matrix.rows; ++line)
      for (int k = 0; k < kDepth; ++k)
        matrix.at(line, k) = round_to(factor * tensor.at(rows[line], columns[k]), DType::kBf16);
    return matrix;
  }

  Random random;
  FloatMatrix tensor;
  std::vector<int> rows;
  Columns columns;
};

Lines lines_of(const FloatMatrix& matrix) { return Lines::rows_of(matrix, {0x1p-7, 0}); }

TEST(RowFinder, FindsGatheredRowsWithTheirColumnsInAnyOrder) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Cut cut(seed % 2 == 0 ? DType::kBf16 : DType::kFp8, seed);
    RowFinder finder(cut.tensor);
    EXPECT_EQ(finder.find(lines_of(cut.operand()), Search::kExact).value().rows, cut.rows);

    cut.random.shuffle(std::span(cut.columns));
    const FloatMatrix shuffled = cut.operand();
    EXPECT_FALSE(finder.find(lines_of(shuffled), Search::kExact));
    const Match match = finder.find(lines_of(shuffled), Search::kAnyOrder).value();
    EXPECT_EQ(match.rows, cut.rows);
    EXPECT_EQ(match.columns, cut.columns);
    EXPECT_TRUE(finder.find(lines_of(shuffled), Search::kExact));
  }
}

TEST(RowFinder, FindsRowsThatWereScaledAndRounded) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const Cut cut(DType::kBf16, seed);
    const FloatMatrix scaled = cut.operand(seed % 2 == 0 ? 0.1275F : -3.3F);
    const Match match = RowFinder(cut.tensor).find(lines_of(scaled), Search::kScaled).value();
    EXPECT_EQ(match.rows, cut.rows);
    EXPECT_EQ(match.columns, cut.columns);
    EXPECT_TRUE(match.is_scaled);
  }
}

TEST(RowFinder, SaysWhatTheOtherLinesAre) {
  const Cut cut(DType::kBf16, 1);
  FloatMatrix operand = cut.operand();
  std::fill_n(&operand.at(0, 0), kDepth, 0);
  operand.at(1, 20) = std::numeric_limits<float>::quiet_NaN();
  operand.at(2, 20) += 1;
  const std::vector<int> rows = RowFinder(cut.tensor).find(lines_of(operand), Search::kExact).value().rows;
  EXPECT_EQ(std::vector(rows.begin(), rows.begin() + 4), (std::vector{kZeros, kNotFinite, kStray, cut.rows[3]}));
}

TEST(RowFinder, FindsNothingOfAnotherTensor) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    const Cut own(DType::kFp8, seed);
    const FloatMatrix foreign = Cut(DType::kFp8, seed + 100).operand();
    for (const Search search : {Search::kExact, Search::kScaled, Search::kAnyOrder})
      EXPECT_FALSE(RowFinder(own.tensor).find(lines_of(foreign), search));
  }
}

TEST(RowFinder, KnowsThatConstantRowsShowNothing) {
  Cut cut(DType::kFp8, 1);
  EXPECT_FALSE(RowFinder(cut.tensor).is_repetitive());
  std::ranges::fill(cut.tensor.values, 1);
  EXPECT_TRUE(RowFinder(cut.tensor).is_repetitive());
}

}  // namespace
}  // namespace fmha::explaining
