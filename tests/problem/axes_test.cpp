#include <gmock/gmock.h>

#include <set>

#include "core/error.hpp"
#include "problem/features.hpp"
#include "problem/operation.hpp"

namespace fmha {
namespace {

using testing::ElementsAre;

/// A problem that differs from the default in this axis alone.
Problem changed_in(const Axis& axis) {
  Problem problem;
  if (!axis.type.parse) {
    set_lengths(problem, {1}, {1});
    return problem;
  }
  for (const char* word : {"2", "true", "fp8", "causal", "transposed", "backward", "padded"}) {
    try {
      axis.changes({axis.name, {word}}).front()(problem);
      return problem;
    } catch (const InputError&) {
      continue;
    }
  }
  ADD_FAILURE() << "this test knows no value for " << axis.name;
  return problem;
}

TEST(Axes, AFallbackOfOneValueIsTheProblemsDefault) {
  for (const Axis& axis : axes()) {
    if (!axis.type.parse || axis.fallback.find(',') != std::string::npos) continue;
    Problem problem;
    axis.changes({axis.name, {axis.fallback}}).at(0)(problem);
    EXPECT_EQ(problem, Problem{}) << axis.name;
  }
}

TEST(Axes, EachChangesTheIdAndReadsBackAsItIsWritten) {
  for (const Axis& axis : axes()) {
    const Problem changed = changed_in(axis);
    EXPECT_NE(id_of(changed), id_of({})) << axis.name;
    EXPECT_FALSE(axis.is_default(changed)) << axis.name;
    Problem copy;
    if (axis.type.parse)
      axis.changes({axis.name, {axis.text(changed)}}).at(0)(copy);
    else
      axis.type.set(copy, axis.type.get(changed));
    EXPECT_EQ(axis.type.get(copy), axis.type.get(changed)) << axis.name;
  }
}

TEST(Features, EveryAxisButTheSizesAndTheScaleMustBeOptedInto) {
  const std::set<std::string> plain{"batch", "heads", "sq", "sk", "hd", "scale"};
  EXPECT_THAT(Features::of({}).words(), ElementsAre("bf16"));
  for (const Axis& axis : axes()) {
    if (plain.contains(axis.name)) continue;
    EXPECT_EQ((Features::of(changed_in(axis)) - Features::of({})).words().size(), 1) << axis.name;
  }
  EXPECT_THAT(Features::of({.dtype = DType::kFp16, .mask = Mask::kCausalTopLeft}).words(),
              ElementsAre("fp16", "causal-top-left"));
  EXPECT_THAT(Features::of({.dtype = DType::kFp8}).words(), ElementsAre("fp8"));
  EXPECT_THROW(Features::of({.mask = Mask{3}}), std::logic_error);
  EXPECT_THROW(Features{"widnow"}, std::logic_error);
}

TEST(Tensors, AProblemHasOnlyThoseOfItsFeatures) {
  const auto names = [](const Problem& problem) {
    std::vector<std::string> found;
    for (const TensorSpec& tensor : tensors_of(problem)) found.push_back(tensor.name);
    return found;
  };
  EXPECT_THAT(names({}), ElementsAre("q", "k", "v", "o", "lse", "q_lens", "kv_lens"));
  EXPECT_THAT(names({.sinks = true, .page_size = 4, .fp8_cache = true, .topk = 2}),
              ElementsAre("q", "k", "v", "o", "lse", "q_lens", "kv_lens", "sinks", "page_table", "scales", "indices"));
}

TEST(Tensors, ASharedVHasTheStridesOfKsPages) {
  const TensorSpec v = forward_pass().tensor("v").spec({.sk = 9, .hd = 96, .page_size = 4, .shared_kv = true});
  EXPECT_EQ(v.alias, "k");
  EXPECT_THAT(v.shape, ElementsAre(4, 4, 1, 64));
  EXPECT_THAT(v.strides, ElementsAre(4 * 96, 96, 96, 1));
}

TEST(NumberFormat, CountsTheBytesOfNarrowElements) {
  EXPECT_EQ(format_of(DType::kBf16).bytes_of(9), 18);
  EXPECT_EQ((NumberFormat{"e2m1", 4}.bytes_of(9)), 5);
}

}  // namespace

}  // namespace fmha
