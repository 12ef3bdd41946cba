#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <stdexcept>

#include "sim/two_products.hpp"

namespace fmha {
namespace {

/// The request's line is the one that `mark` has as its site.
Inspection inspect_at(const std::string& kernel, const std::string& mark, InspectRequest request = {}) {
  request.file = kernel + ".cu";
  request.line = marked_line(kernel, "site", mark);
  const TwoProducts run(kernel, "none", {.inspect = request});
  EXPECT_TRUE(run.is_right());
  return run.outcome.inspection.value_or(Inspection{});
}

/// The first whose name or description has these words.
const InspectedMatrix& matrix_with(const Inspection& inspection, const std::string& words) {
  for (const InspectedMatrix& matrix : inspection.matrices)
    if (matrix.name == words || (words.size() > 1 && matrix.description.find(words) != std::string::npos))
      return matrix;
  throw std::out_of_range(words);
}

void expect_values(const InspectedMatrix& matrix, int rows, int columns, const std::function<float(int, int)>& value) {
  ASSERT_EQ(std::pair(matrix.rows, matrix.columns), (std::pair<int64_t, int64_t>(rows, columns))) << matrix.description;
  for (int i = 0; i < rows * columns; ++i)
    ASSERT_EQ(matrix.values[i], value(i / columns, i % columns)) << matrix.description << ", at " << i;
}

/// Of the second product, over the first `keys`.
auto sums_over(int keys) {
  return [=](int row, int column) {
    float sum = 0;
    for (int key = 0; key < keys; ++key) sum += TwoProducts::score(row, key) * TwoProducts::x(key, column);
    return sum;
  };
}

std::string written_at(const std::string& kernel, const std::string& role, const std::string& mark) {
  return fmt::format("at {}.cu:{}", kernel, marked_line(kernel, role, mark));
}

TEST(Inspect, ATcgen05MmaHasItsMatricesAndDescriptors) {
  const Inspection seen = inspect_at("tmem_flow", "p_unpacked", {.visit = 2});
  EXPECT_EQ(seen.visits, 4);
  expect_values(matrix_with(seen, "a"), 128, 16, [](int row, int k) { return TwoProducts::score(row, 16 + k); });
  expect_values(matrix_with(seen, "b"), 128, 16, [](int n, int k) { return TwoProducts::x(16 + k, n); });
  expect_values(matrix_with(seen, "c"), 128, 128, sums_over(16));
  expect_values(matrix_with(seen, "d"), 128, 128, sums_over(32));
  ASSERT_EQ(seen.descriptors.size(), 2);
  EXPECT_THAT(seen.descriptors[1].state, ::testing::HasSubstr("8192 bytes"));
}

TEST(Inspect, TensorMemoryIsMappedByItsLastWriters) {
  const Inspection seen = inspect_at("tmem_flow", "p_unpacked");
  std::vector<std::string> regions;
  for (const TmemRegion& region : seen.tmem)
    regions.push_back(fmt::format("{}+{} of {} lanes: {} {}", region.first_column, region.columns, region.lanes,
                                  region.type, region.writer.value_or(Site{}).line));
  const auto line = [](const char* mark) { return std::to_string(marked_line("tmem_flow", "site", mark)); };
  EXPECT_THAT(regions,
              ::testing::ElementsAre("0+64 of 128 lanes: f32 " + line("no_swizzle"),
                                     "64+32 of 128 lanes: bf16 " + line("p_does_not_advance"), "96+32 of 128 lanes:  0",
                                     "128+128 of 128 lanes: f32 " + line("p_unpacked")));
  expect_values(matrix_with(seen, "tmem.0"), 128, 64, TwoProducts::score);
  expect_values(matrix_with(seen, "tmem.64"), 128, 64, TwoProducts::score);
}

TEST(Inspect, SharedTilesAreUnswizzledAndBoxesJoined) {
  const Inspection blackwell = inspect_at("tmem_flow", "p_unpacked");
  expect_values(matrix_with(blackwell, written_at("tmem_flow", "site", "v_is_k_major")), 64, 128, TwoProducts::x);
  const Inspection hopper = inspect_at("shared_flow", "o_not_swizzled");
  expect_values(matrix_with(hopper, written_at("shared_flow", "other", "p_not_swizzled")), 64, 64, TwoProducts::score);
  expect_values(matrix_with(hopper, written_at("shared_flow", "other", "o_not_swizzled")), 64, 32, sums_over(64));
}

TEST(Inspect, AWgmmaHasTheRowsOfAllFourWarps) {
  const Inspection seen = inspect_at("shared_flow", "p_not_converted", {.warp = 2, .visit = 2});
  EXPECT_EQ(seen.site.warp, 2);
  expect_values(matrix_with(seen, "a"), 64, 16, [](int row, int k) { return TwoProducts::score(row, 48 + k); });
  expect_values(matrix_with(seen, "d"), 64, 32, sums_over(64));
}

TEST(Inspect, BarriersHaveTheirPhases) {
  const Inspection seen = inspect_at("tmem_flow", "q_does_not_advance");
  ASSERT_GE(seen.barriers.size(), 2);
  EXPECT_THAT(seen.barriers[0].state, ::testing::HasSubstr("phase 0 (parity 0), which has seen 1 of 1 arrivals"));
  EXPECT_THAT(seen.barriers[0].state, ::testing::HasSubstr("of 40960 bytes"));
  EXPECT_THAT(inspect_at("tmem_flow", "p_unpacked").barriers.at(1).state, ::testing::StartsWith("phase 1"));
}

TEST(Inspect, WhatIsNotReachedSaysWhy) {
  const auto reason = [](const InspectRequest& request) {
    const Inspection seen = inspect_at("tmem_flow", "p_unpacked", request);
    EXPECT_FALSE(seen.is_recorded());
    return seen.reason;
  };
  EXPECT_THAT(reason({.visit = 5}), ::testing::HasSubstr("at most 4 times"));
  EXPECT_THAT(reason({.warp = 1}), ::testing::HasSubstr("warp 1 never executes"));
  EXPECT_THAT(reason({.block = Dim3{1, 0, 0}}), ::testing::HasSubstr("no block (1, 0, 0)"));
  EXPECT_THAT(reason({.launch = 2}), ::testing::HasSubstr("no launch 2"));
}

}  // namespace
}  // namespace fmha
