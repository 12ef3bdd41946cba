// Mistakes that break no rule. Each must spoil the result, and get a warning with the writer's line and the reader's.
#include <gmock/gmock.h>

#include <algorithm>

#include "sim/two_products.hpp"

namespace fmha {
namespace {

struct Mismatch {
  std::string kernel;
  std::string name;
  std::string kind;
  std::string says;
};

void PrintTo(const Mismatch& mismatch, std::ostream* stream) { *stream << mismatch.name; }

class PlantedMismatch : public ::testing::TestWithParam<Mismatch> {};

TEST_P(PlantedMismatch, IsAWarningWithBothLines) {
  const Mismatch& mismatch = GetParam();
  const int site = marked_line(mismatch.kernel, "site", mismatch.name);
  const int other = marked_line(mismatch.kernel, "other", mismatch.name);
  const auto names_it = [&](const Finding& finding) {
    return finding.kind == mismatch.kind && !finding.is_error() && finding.site.line == site && finding.other &&
           finding.other->line == other && finding.message.find(mismatch.says) != std::string::npos;
  };
  for (const uint64_t seed : {0, 1}) {
    const TwoProducts run(mismatch.kernel, mismatch.name, {.schedule_seed = seed});
    EXPECT_FALSE(run.is_right());
    EXPECT_THAT(run.outcome.findings, ::testing::Contains(::testing::Truly(names_it))) << site << " and " << other;
  }
}

const std::vector<Mismatch> kMismatches{
    {"tmem_flow", "other_swizzle", "layout-mismatch", "with the 64-byte swizzle, but the TMA copy"},
    {"tmem_flow", "no_swizzle", "layout-mismatch", "with no swizzle, but"},
    {"tmem_flow", "stride_divided_twice", "layout-mismatch", "stride byte offset of 64"},
    {"tmem_flow", "offsets_swapped", "layout-mismatch", "leading byte offset of 1024"},
    {"tmem_flow", "v_advances_along_rows", "layout-mismatch", "runs past the row's end"},
    {"tmem_flow", "q_read_as_fp16", "type-mismatch", "wrote bf16 there"},
    {"tmem_flow", "p_unpacked", "type-mismatch", "wrote f32 there"},
    {"tmem_flow", "p_as_fp16", "type-mismatch", "wrote f16 there"},
    {"tmem_flow", "p_at_other_columns", "unread", "left f32"},
    {"tmem_flow", "p_at_fresh_columns", "unread", "nothing was written"},
    {"tmem_flow", "p_does_not_advance", "unread", "its address advances"},
    {"tmem_flow", "q_does_not_advance", "unread", "its descriptor advances"},
    {"tmem_flow", "v_is_k_major", "unread", "the tile's major"},
    {"tmem_flow", "scores_over_output", "unread", "columns that do not overlap"},
    {"shared_flow", "q_not_unswizzled", "layout-mismatch", "reads a matrix"},
    {"shared_flow", "p_not_swizzled", "layout-mismatch", "wrote rows of 128 bytes there with no swizzle"},
    {"shared_flow", "o_not_swizzled", "layout-mismatch", "stores a box"},
    {"shared_flow", "p_stored_as_fp16", "type-mismatch", "wrote f16 there"},
    {"shared_flow", "p_not_converted", "type-mismatch", "registers that hold f32"},
    {"shared_flow", "k_does_not_advance", "unread", "its descriptor advances"},
};

INSTANTIATE_TEST_SUITE_P(All, PlantedMismatch, ::testing::ValuesIn(kMismatches));

TEST(UnswizzledTile, IsAMismatchIfItsRowsAreWiderThanTheDescriptorTakes) {
  const TwoProducts run("tmem_flow", "no_swizzle", {}, TensorMapShape::Swizzle::kNone);
  EXPECT_FALSE(run.is_right());
  EXPECT_THAT(run.outcome.findings,
              ::testing::Contains(::testing::Field(&Finding::message, ::testing::HasSubstr("takes rows of 16 bytes"))));
}

TEST(RepairedTwin, TwoProductsAreRightAndClean) {
  for (const char* kernel : {"tmem_flow", "shared_flow"}) {
    for (uint64_t seed = 0; seed < 8; ++seed) {
      const TwoProducts run(kernel, "none", {.schedule_seed = seed});
      ASSERT_THAT(run.outcome.findings, ::testing::IsEmpty()) << kernel << ", seed " << seed;
      ASSERT_TRUE(run.is_right()) << kernel << ", seed " << seed;
    }
  }
}

}  // namespace
}  // namespace fmha
