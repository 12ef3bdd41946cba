#include "check/trial.hpp"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <numbers>

#include "check/diagnosis/row_model.hpp"
#include "core/number_format.hpp"
#include "support/plain_attention.hpp"

namespace fmha {
namespace {

using testing::HasSubstr;

Problem random_problem(Random& random) {
  const int64_t kv_heads = 1 + random.below(2);
  Problem problem{.batch = 1 + random.below(2),
                  .heads = kv_heads * (random.below(5) == 0 ? 17 : 1 + random.below(3)),
                  .kv_heads = kv_heads,
                  .sq = 1 + random.below(random.below(2) == 0 ? 3 : 50),
                  .sk = 1 + random.below(150),
                  .hd = 1 + random.below(24),
                  .hdv = 1 + random.below(24),
                  .dtype = static_cast<DType>(random.below(3)),
                  .mask = static_cast<Mask>(random.below(3))};
  if (problem.mask != Mask::kNone && random.below(2) == 0) {
    problem.sk *= 5;
    problem.window = 1 + random.below(problem.sk);
  }
  if (random.below(3) == 0) problem.softcap = 30;
  problem.sinks = random.below(3) == 0;
  problem.fp8_cache = problem.dtype != DType::kFp8 && random.below(3) == 0;
  problem.shared_kv = problem.hdv <= problem.hd && random.below(2) == 0;
  if (random.below(3) == 0)
    set_lengths(problem, {random.below(3), problem.sq, random.below(9)},
                {problem.sk, random.below(problem.sk), random.below(2)});
  return problem;
}

/// The expectation itself, rounded: a right output at any size. Rows with no answer are zero.
Outputs outputs_from(const Problem& problem, const Expectation& expectation) {
  Outputs outputs(problem);
  std::ranges::fill(outputs.o.bytes(), std::byte{0});
  std::ranges::fill(outputs.lse->bytes(), std::byte{0});
  for (int64_t index = 0; index < row_count(problem); ++index) {
    if (!expectation.covers(index)) continue;
    const ExpectedRow expected = expectation.row(index);
    const TensorRow row = outputs.o.row(index);
    for (int64_t d = 0; d < problem.hdv; ++d) row.set(d, expected.o[d] * expected.signs[d]);
    outputs.set_lse(row_at(index, problem), expected.lse);
  }
  return outputs;
}

TEST(Trial, PlainAttentionPassesOnRandomProblems) {
  Random random(1);
  for (int i = 0; i < 180; ++i) {
    Problem problem = random_problem(random);
    if (i % 2 == 1) problem.topk = 1 + random.below(140);
    Inputs inputs(problem);
    Trial trial = Trial::of_pattern(static_cast<Pattern>(i % 9), problem, {}, inputs);
    poison_unused_rows(problem, inputs);
    const Comparison comparison = trial.judge(plain_attention(problem, inputs), false);
    EXPECT_TRUE(comparison.passed) << id_of(problem) << ": " << comparison.reason;
    EXPECT_EQ(comparison.compared_elements, comparison.total_elements);
  }
}

TEST(RepeatedRows, GiveTheAnswersAndBoundsOfTheFullReference) {
  Random random(2);
  for (int i = 0; i < 140; ++i) {
    const Problem problem = random_problem(random);
    const ReferenceOptions options{.bounds = Bounds::kTight, .prescaled_q = i % 2 == 0};
    Inputs inputs(problem);
    const RepeatedRows repeated(static_cast<Pattern>(i % 7), problem, random.fork(i));
    repeated.fill(inputs);
    const Expectation cheap = repeated.expect(options);
    const Expectation full = expect_within(kPatternBudget, problem, inputs, options, 1);
    for (int64_t index = 0; index < row_count(problem); ++index) {
      ASSERT_EQ(cheap.covers(index), full.covers(index));
      if (!full.covers(index)) continue;
      const ExpectedRow a = cheap.row(index), b = full.row(index);
      ASSERT_TRUE(a.lse == b.lse || std::abs(a.lse - b.lse) < 1e-10) << id_of(problem);
      const int64_t d = index % problem.hdv;
      ASSERT_NEAR(a.o[d] * a.signs[d], b.o[d], 1e-6) << id_of(problem);
      ASSERT_NEAR(a.o_bound[d] / b.o_bound[d], 1, 0.03) << id_of(problem);  // its drift allows for all sk keys
    }
  }
}

TEST(RepeatedHeads, AnswerForEveryRowOrForASampleOfTheTokens) {
  Random random(3);
  for (int i = 0; i < 28; ++i) {
    Problem problem = random_problem(random);
    problem.heads = problem.kv_heads * (3 + random.below(9));
    problem.topk = 1 + random.below(70);
    Inputs inputs(problem);
    fill_pattern(static_cast<Pattern>(i % 7), problem, random.fork(i), inputs);
    const RepeatedHeads repeated(problem, full_reference_cost(problem) / (i % 2 == 0 ? 4 : 400), random.fork(i));
    repeated.repeat(inputs);
    const Comparison comparison =
        compare(problem, inputs, repeated.expect(inputs, {}), plain_attention(problem, inputs), {});
    EXPECT_TRUE(comparison.passed) << id_of(problem) << ": " << comparison.reason;
    EXPECT_EQ(comparison.compared_elements == comparison.total_elements, comparison.method == "repeated-rows");
    EXPECT_TRUE(i % 2 == 1 || comparison.method == "repeated-rows") << id_of(problem);
  }
}

TEST(RepeatedHeads, NoRoundNumberOfHeadsApartHoldsTheSameData) {
  const std::vector<int64_t> variants = deal_variants({.heads = 128}, 16, Random(1));
  for (const int64_t step : {16, 32, 64})
    EXPECT_FALSE(std::equal(&variants[0], &variants[step], &variants[step])) << step;
}

TEST(Trial, OneTileDroppedFromOneListOfALargeCaseIsCaughtAndNamed) {
  const Problem problem{.heads = 64,
                        .sq = 512,
                        .sk = 8192,
                        .mask = Mask::kCausal,
                        .window = 128,
                        .sinks = true,
                        .shared_kv = true,
                        .topk = 512};
  Inputs inputs(problem);
  Trial trial = Trial::of_pattern(Pattern::kComb, problem, {}, inputs);
  Outputs outputs = outputs_from(problem, trial.expectation(false));
  const RowId row{.token = 303, .head = 41};
  const RowModel model(problem, inputs, row, false);
  const Guess broken = model.sum(0, 192).merged_with(model.sum(256, model.visible_keys())).finish();
  store_row(problem, row, {broken.o, broken.lse}, outputs);
  Verdict verdict;
  trial.judge_into(verdict, outputs, false);
  EXPECT_EQ(verdict.comparisons[0].method, "repeated-rows");
  ASSERT_GT(verdict.worst_ratio, 10);
  EXPECT_THAT(verdict.diagnosis->where, HasSubstr("head 41, row 303"));
  EXPECT_THAT(verdict.diagnosis->explanation, HasSubstr("tile 3 (keys 192-255) being dropped"));
}

TEST(RepeatedRows, NoTwoHeadsHoldTheSameData) {
  const Problem problem{.batch = 2, .heads = 8, .kv_heads = 2, .sq = 1, .sk = 1};
  Inputs inputs(problem);
  RepeatedRows(Pattern::kGauss, problem, Random(1)).fill(inputs);
  for (const Tensor* tensor : {&inputs.q, &inputs.k, &inputs.v})
    for (int64_t a = 0; a < tensor->rows(); ++a)
      for (int64_t b = 0; b < a; ++b) EXPECT_FALSE(std::ranges::equal(tensor->row_bytes(a), tensor->row_bytes(b)));
}

TEST(Trial, OneTileDroppedFromOneRowOf16kBy16kIsCaughtAndNamed) {
  for (const auto& [mask, dtype] : {std::pair(Mask::kNone, DType::kFp8), std::pair(Mask::kCausal, DType::kBf16)}) {
    const Problem problem{
        .heads = 2, .kv_heads = 2, .sq = 16384, .sk = 16384, .hd = 128, .hdv = 128, .dtype = dtype, .mask = mask};
    Inputs inputs(problem);
    Trial trial = Trial::of_pattern(Pattern::kComb, problem, {}, inputs);
    Outputs outputs = outputs_from(problem, trial.expectation(false));
    ASSERT_TRUE(trial.judge(outputs, false).passed);

    const RowId row{.token = 12345, .head = 1};
    const RowModel model(problem, inputs, row, false);
    const Guess broken = model.sum(0, 77 * 128).merged_with(model.sum(78 * 128, model.visible_keys())).finish();
    store_row(problem, row, {broken.o, broken.lse}, outputs);
    Verdict verdict;
    trial.judge_into(verdict, outputs, false);
    EXPECT_EQ(verdict.comparisons[0].method, "repeated-rows");
    EXPECT_GT(verdict.cosine, 0.9999);
    EXPECT_GT(verdict.worst_ratio, dtype == DType::kFp8 ? 2 : 10);
    EXPECT_THAT(verdict.diagnosis->where, HasSubstr("head 1, row 12345"));
    EXPECT_THAT(verdict.diagnosis->explanation, HasSubstr("tile 77 (keys 9856-9983) being dropped"));
  }
}

TEST(Trial, TimedDataIsSampledAtItsEdgesAndScannedForNan) {
  const Problem problem{.heads = 3, .kv_heads = 3, .sq = 8000, .sk = 4000, .hd = 16, .hdv = 64, .mask = Mask::kCausal};
  Inputs inputs(problem);
  Trial trial = Trial::for_timing(problem, {}, inputs);
  const Expectation& expectation = trial.expectation(false);
  for (const int64_t token : {0, 127, 128, 3999, 4000, 7936, 7999})
    EXPECT_TRUE(expectation.covers(index_of({0, token, 2}, problem))) << token;

  Outputs outputs = outputs_from(problem, expectation);
  for (int64_t index = 0; index < 4000 * 3; ++index) outputs.set_lse(row_at(index, problem), -INFINITY);
  const Comparison right = trial.judge(outputs, false);
  EXPECT_TRUE(right.passed) << right.reason;
  EXPECT_EQ(right.method, "sampled-rows");
  int64_t unsampled = 5000 * 3;
  while (expectation.covers(unsampled)) ++unsampled;
  outputs.o.row(unsampled).set(7, NAN);
  Verdict verdict;
  trial.judge_into(verdict, outputs, false);
  EXPECT_EQ(verdict.comparisons[0].nan_count, 1);
  EXPECT_THAT(verdict.comparisons[0].reason, HasSubstr("O is nan"));
  EXPECT_EQ(verdict.diagnosis->cause, "not-finite");
}

class SmallTrial : public testing::Test {
 protected:
  Problem problem{.sq = 80, .sk = 70, .mask = Mask::kCausal};
  Inputs inputs{problem};
  Trial trial = Trial::of_pattern(Pattern::kGauss, problem, {}, inputs);
  Outputs outputs = plain_attention(problem, inputs);
};

TEST_F(SmallTrial, NoNonFiniteValuePasses) {
  for (const float bad : {NAN, INFINITY, -INFINITY}) {
    Outputs in_o = plain_attention(problem, inputs), in_lse = plain_attention(problem, inputs);
    in_o.o.row(40).set(63, bad);
    in_lse.set_lse({.token = 40}, bad);
    EXPECT_EQ(trial.judge(in_o, false).worst_ratio, INFINITY);
    EXPECT_EQ(trial.judge(in_lse, false).lse_worst_ratio, INFINITY);
  }
}

TEST_F(SmallTrial, ARowWithNoKeyNeedsZerosAndAnInfiniteLse) {
  outputs.set_lse({}, INFINITY);
  EXPECT_TRUE(trial.judge(outputs, false).passed);
  outputs.set_lse({}, -1e30);
  EXPECT_FALSE(trial.judge(outputs, false).passed);
  outputs.set_lse({}, -INFINITY);
  outputs.o.row(0).set(0, 1e-20);
  EXPECT_FALSE(trial.judge(outputs, false).passed);
}

TEST_F(SmallTrial, TheGainTestFindsAnOutputThatIsCutOffAndNotRounded) {
  for (int64_t token = 0; token < problem.sq; ++token) {
    PlainRow row = plain_attention(problem, inputs, {.token = token});
    for (double& value : row.o) value = decode(std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16, DType::kBf16);
    store_row(problem, {.token = token}, row, outputs);
  }
  Verdict verdict;
  trial.judge_into(verdict, outputs, false);
  EXPECT_LT(verdict.worst_ratio, 1);
  EXPECT_THAT(verdict.comparisons[0].reason, HasSubstr("too small on average"));
  EXPECT_EQ(verdict.diagnosis->cause, "rounding-bias");
}

TEST_F(SmallTrial, TheCosineIsRequiredToo) {
  trial.require_cosine(0.99999999);
  EXPECT_THAT(trial.judge(outputs, false).reason, HasSubstr("the cosine is 0.99999"));
}

TEST(Trial, OneKeyOfAnFp8CacheHasNoGainWhateverTheSeed) {
  const Problem problem{.sq = 32, .hd = 16, .hdv = 16, .dtype = DType::kFp16, .fp8_cache = true};
  Inputs inputs(problem);
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Trial trial = Trial::of_pattern(Pattern::kGauss, problem, {.seed = seed}, inputs);
    EXPECT_EQ(trial.judge(plain_attention(problem, inputs), false).reason, "") << seed;
  }
}

TEST(Trial, RowsThatASinkRoundsToZeroHaveNoGain) {
  const Problem problem{.heads = 2, .sq = 100, .sk = 8, .dtype = DType::kFp16, .sinks = true};
  Inputs inputs(problem);
  Trial trial = Trial::of_pattern(Pattern::kGauss, problem, {}, inputs);
  inputs.sinks->row(0).set(1, 30);
  EXPECT_EQ(trial.judge(plain_attention(problem, inputs), false).reason, "");
}

TEST(Trial, APrescaledQPassesOnlyIfDeclared) {
  const Problem problem{.sq = 16, .sk = 200};
  Inputs inputs(problem), rounded(problem);
  Trial trial = Trial::of_pattern(Pattern::kOffset, problem, {}, inputs);
  Trial::of_pattern(Pattern::kOffset, problem, {}, rounded);
  const auto factor = static_cast<float>(problem.softmax_scale() * std::numbers::log2e);
  for (int64_t i = 0; i < 16 * 64; ++i) rounded.q.row(i / 64).set(i % 64, inputs.q.at(i / 64, i % 64) * factor);
  Problem in_base_2 = problem;
  in_base_2.scale = std::numbers::ln2;
  const Outputs outputs = plain_attention(in_base_2, rounded);
  EXPECT_FALSE(trial.judge(outputs, false).passed);
  EXPECT_TRUE(trial.judge(outputs, true).passed);
}

}  // namespace
}  // namespace fmha
