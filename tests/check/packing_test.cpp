#include "check/packing.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "check/diagnosis/reach.hpp"
#include "check/trial.hpp"
#include "support/plain_attention.hpp"

namespace fmha {
namespace {

Problem problem_on(const PackedLayout& layout) {
  return {.hd = layout.columns, .hdv = 512, .shared_kv = true, .packed_cache = layout.format};
}

TEST(Packing, Fp4RoundsTiesToEvenAndPutsTheEvenColumnInTheLowNibble) {
  const PackedLayout& layout = packed_layout(CacheFormat::kDeepSeekV41Fp4);
  std::vector<float> values{12, -0.5, 1.5, 2.5, 3.5, 5, -7, 10};  // 6, and twice each midpoint
  values.resize(layout.columns);
  std::vector<std::byte> token(layout.token_bytes);
  pack_token(layout, values, Random(1), token);
  const auto byte = [&](size_t i) { return std::to_integer<int>(token[i]); };
  EXPECT_THAT((std::vector{byte(0), byte(1), byte(2), byte(3)}), testing::ElementsAre(0x87, 0x22, 0x44, 0x6e));
  EXPECT_EQ(byte(256), 0x40);  // 2 in e4m3
  EXPECT_EQ(byte(257), 0x01);  // a block of zeros has the smallest scale
}

TEST(Packing, ValuesStayNearAndExactInBf16AndScalesDiffer) {
  for (const PackedLayout& layout : packed_layouts()) {
    Problem problem = problem_on(layout);
    problem.sk = 20;
    Inputs inputs(problem);
    Tensor original(DType::kBf16, inputs.k.shape());
    fill_normal(original, 1, Random(1));
    std::ranges::copy(original.bytes(), inputs.k.bytes().begin());
    pack_keys(problem, Random(2), inputs);
    std::set<float> scales;
    for (int64_t key = 0; key < problem.sk; ++key) {
      const PackedToken token(layout, inputs.packed[0].row_bytes(key));
      scales.insert(token.scale(0));
      for (int64_t column = 0; column < layout.columns; ++column) {
        const float value = original.at(key, column);
        ASSERT_EQ(inputs.k.at(key, column), token.value(column));
        ASSERT_NEAR(token.value(column), value,
                    layout.code_bits == 4 ? token.scale(column / 16) : std::abs(value) / 16 + 0x1p-12);
      }
    }
    EXPECT_GE(scales.size(), 4) << name_of(layout.format);
  }
}

TEST(Packing, RepeatedRowsFlipTheBytesAsTheyFlipTheValues) {
  std::vector<Problem> problems{{.heads = 2, .kv_heads = 2, .hdv = 48, .nvfp4_cache = true}};
  std::ranges::transform(packed_layouts(), std::back_inserter(problems), problem_on);
  for (Problem& problem : problems) {
    problem.batch = 3;
    problem.sk = 9;
    Inputs inputs(problem);
    RepeatedRows(Pattern::kRising, problem, Random(1)).fill(inputs);
    const std::vector<std::byte> keys(inputs.k.bytes().begin(), inputs.k.bytes().end());
    const std::vector<std::byte> values(inputs.v.bytes().begin(), inputs.v.bytes().end());
    unpack_keys(problem, inputs);
    EXPECT_TRUE(std::ranges::equal(keys, inputs.k.bytes())) << id_of(problem);
    EXPECT_TRUE(std::ranges::equal(values, inputs.v.bytes())) << id_of(problem);
  }
}

TEST(Packing, ThePatternsCatchEveryFaultOfTheCaches) {
  Problem problem = problem_on(packed_layout(CacheFormat::kDeepSeekV41));
  problem.sk = 60;
  problem.topk = 20;
  problem.page_size = 8;
  problem.extra_sk = 200;
  problem.extra_topk = 70;
  problem.extra_format = CacheFormat::kDeepSeekV41Fp4;
  std::set<std::string_view> caught;
  for (const FaultReach& reach : plant_known_faults({problem}, patterns_named({}), 1))
    if (reach.detection == Detection::kCaught) caught.insert(reach.fault->cause);
  EXPECT_THAT(caught, testing::IsSupersetOf(
                          {"extra-cache-misapplied", "block-scale-wrong", "scale-row-misplaced", "nibbles-swapped"}));
}

TEST(LseWithoutSink, IsRequiredExactlyWhereItIsDeclared) {
  const Problem problem{.heads = 4, .sq = 40, .sk = 37, .mask = Mask::kCausal, .sinks = true};  // 3 rows have no key
  Problem no_sinks = problem;
  no_sinks.sinks = false;
  Inputs inputs(problem);
  const RepeatedRows repeated(Pattern::kGauss, problem, Random(1));
  repeated.fill(inputs);
  Trial trial = Trial::of_file(problem, {}, inputs);
  for (const bool is_declared : {false, true})
    for (const bool is_left_out : {false, true}) {
      Outputs outputs = plain_attention(problem, inputs);
      if (is_left_out) outputs.lse = plain_attention(no_sinks, inputs).lse;
      outputs.lse_without_sink = is_declared;
      const Expectation cheap = repeated.expect({.lse_without_sink = is_declared});
      EXPECT_EQ(compare(problem, inputs, cheap, outputs, {}).passed, is_declared == is_left_out);
      EXPECT_EQ(trial.judge(outputs, false).passed, is_declared == is_left_out);
    }
}

}  // namespace
}  // namespace fmha
