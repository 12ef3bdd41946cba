#include "sweep/shrink/search.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace fmha {
namespace {

const Attempt kLarge{{.batch = 4,
                      .heads = 32,
                      .kv_heads = 8,
                      .sq = 4096,
                      .sk = 4096,
                      .hd = 256,
                      .hdv = 256,
                      .dtype = DType::kFp16,
                      .mask = Mask::kCausal,
                      .v_layout = VLayout::kTransposed,
                      .scale = 0.1},
                     {{"stages", 3}, {"tile_n", 64}}};

TEST(Shrink, AFaultThatIsEverywhereEndsAtTheDefaults) {
  EXPECT_EQ(shrink(kLarge, [](const Attempt&) { return true; }), Attempt{});
}

TEST(Shrink, KeepsWhatTheFaultNeedsAndAsksNothingTwice) {
  std::vector<Attempt> asked;
  const Attempt smallest = shrink(kLarge, [&](const Attempt& tried) {
    EXPECT_EQ(std::ranges::count(asked, tried), 0);
    asked.push_back(tried);
    const Problem& problem = tried.problem;
    return problem.sk > 200 && problem.sq > 16 && problem.group() > 1 && problem.hd > 64 &&
           problem.mask == Mask::kCausal && tried.tuning.contains("stages");
  });
  const Attempt expected{{.heads = 2, .sq = 17, .sk = 201, .hd = 128, .hdv = 128, .mask = Mask::kCausal},
                         {{"stages", 3}}};
  EXPECT_EQ(smallest, expected);
  EXPECT_LT(asked.size(), 100);
}

TEST(Shrink, KeepsOnlyTheSequencesAndFeaturesThatMatter) {
  Attempt failing{{.mask = Mask::kCausal, .window = 500, .softcap = 50, .sinks = true, .page_size = 16}};
  set_lengths(failing.problem, {7, 9, 0, 4}, {900, 0, 33, 1000});
  const Attempt smallest = shrink(failing, [](const Attempt& tried) {
    return std::ranges::count(tried.problem.kv_lens, 0) > 0 && tried.problem.sk > 64 && tried.problem.is_paged();
  });
  Attempt expected{{.page_size = 16}};
  set_lengths(expected.problem, {1, 1}, {65, 0});
  EXPECT_EQ(smallest, expected);
}

TEST(Shrink, ACaseThatIsTheOnlyOneToFailStays) {
  EXPECT_EQ(shrink(kLarge, [](const Attempt& tried) { return tried == kLarge; }), kLarge);
}

}  // namespace
}  // namespace fmha
