#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "check/backward/compare.hpp"
#include "check/backward/patterns.hpp"
#include "check/backward/reference.hpp"
#include "check/backward/repeated.hpp"
#include "check/backward/sliding_sum.hpp"
#include "check/reference.hpp"

namespace fmha {
namespace {

constexpr double kNoLimit = 1e30;
constexpr ReferenceOptions kTightly{.bounds = Bounds::kTight};

Problem random_backward_problem(Random& random, int64_t longest) {
  const auto up_to = [&](int64_t most) { return 1 + random.below(most); };
  Problem problem{.batch = up_to(2),
                  .kv_heads = up_to(2),
                  .sq = up_to(longest),
                  .sk = up_to(longest),
                  .hd = 8 * up_to(3),
                  .hdv = 8 * up_to(3),
                  .dtype = random.below(2) == 0 ? DType::kBf16 : DType::kFp16,
                  .mask = static_cast<Mask>(random.below(3)),
                  .sinks = random.below(3) == 0,
                  .op = Op::kBackward};
  problem.heads = problem.kv_heads * up_to(3);
  if (problem.mask != Mask::kNone && random.below(2) == 0) problem.window = up_to(longest);
  if (random.below(3) == 0) problem.softcap = 2;
  if (random.below(3) == 0)
    set_lengths(problem, {problem.sq, random.below(longest), 0}, {problem.sk, random.below(longest), 3});
  return problem;
}

TEST(BackwardReference, OneKeyAndASinkShareTheWeight) {
  const Problem problem{.hd = 1, .hdv = 1, .scale = 1, .sinks = true, .op = Op::kBackward};
  BackwardInputs inputs(problem);
  for (Tensor* one : {&inputs.forward.q, &inputs.forward.k, &*inputs.forward.sinks, &inputs.d_o}) one->row(0).set(0, 1);
  inputs.forward.v.row(0).set(0, 2);
  give_forward_outputs(problem, inputs);
  const ExpectedGradients expected = expect_gradients(kNoLimit, problem, inputs, {}, 0);
  for (const Gradient gradient : kGradients)
    EXPECT_NEAR(*expected[gradient].values(0), gradient == kDsinks ? -0.5 : 0.5, 1e-6);
}

TEST(BackwardReference, IsTheSlopeOfTheForwardReference) {
  Random random(3);
  for (int i = 0; i < 30; ++i) {
    Problem problem = random_backward_problem(random, 40);
    problem.dtype = DType::kFp16;
    SCOPED_TRACE(id_of(problem));
    BackwardInputs inputs(problem);
    fill_backward_pattern(Pattern::kGauss, problem, random.fork(i), false, inputs);
    const auto loss = [&] {
      const std::vector<RowId> rows = all_rows(problem);
      std::vector<double> terms(rows.size());
      compute_reference(problem, inputs.forward, rows, {.bounds = Bounds::kNone},
                        [&](size_t row, const RowAnswer& answer) {
                          for (int64_t d = 0; d < problem.hdv; ++d)
                            terms[row] += answer.o[d] * inputs.d_o.at(index_of(rows[row], problem), d);
                        });
      return std::reduce(terms.begin(), terms.end());
    };
    for (const Gradient gradient : kGradients) {
      if (gradient == kDsinks && !problem.sinks) continue;
      Tensor& input = gradient == kDq   ? inputs.forward.q
                      : gradient == kDk ? inputs.forward.k
                      : gradient == kDv ? inputs.forward.v
                                        : *inputs.forward.sinks;
      const GradientShape shape(gradient, problem);
      const int64_t row = shape.index_of(
          {0, random.below(shape.lengths.empty() ? shape.tokens : shape.lengths[0]), random.below(shape.heads)});
      const int64_t column = random.below(shape.columns);
      const auto set = [&](double value) {
        gradient == kDsinks ? input.row(0).set(row, value) : input.row(row).set(column, value);
      };
      constexpr double kStep = 0x1p-8;
      set(0.5 + kStep);
      const double above = loss();
      set(0.5 - kStep);
      const double below = loss();
      set(0.5);
      give_forward_outputs(problem, inputs);
      const ExpectedGradients expected = expect_gradients(kNoLimit, problem, inputs, kTightly, 0);
      const double slope = (above - below) / (2 * kStep);
      EXPECT_NEAR(expected[gradient].values(row)[column], slope, expected[gradient].bounds(row)[column] / 2 + 1e-5)
          << kind_of(gradient).name;
    }
  }
}

TEST(BackwardReference, RunningSumsOverRepeatedRowsGiveTheSameValuesAndBounds) {
  Random random(5);
  for (int i = 0; i < 40; ++i) {
    const Problem problem = random_backward_problem(random, 200);
    const Pattern pattern = patterns_for(problem, {}).at(i % 4);
    SCOPED_TRACE(id_of(problem) + " " + std::string(name_of(pattern)));
    BackwardInputs inputs(problem);
    fill_backward_pattern(pattern, problem, random.fork(i), true, inputs);
    poison_unused_backward_rows(problem, inputs);
    const ExpectedGradients full = expect_gradients(kNoLimit, problem, inputs, kTightly, 0);
    const std::optional<ExpectedGradients> quick = expect_repeated_gradients(problem, inputs, kTightly);
    ASSERT_TRUE(quick);
    for (const Gradient gradient : {kDq, kDk, kDv}) {
      const GradientShape& shape = full[gradient].shape();
      for (int64_t row = 0; row < shape.rows(); ++row) {
        ASSERT_EQ((*quick)[gradient].covers(row), !shape.is_padding(shape.row_at(row)));
        for (int64_t d = 0; d < shape.columns && full[gradient].covers(row); ++d) {
          const double bound = full[gradient].bounds(row)[d];
          ASSERT_NEAR((*quick)[gradient].values(row)[d], full[gradient].values(row)[d], 1e-3 * bound);
          // It knows that a row whose dO is zero has no error.
          if (pattern == Pattern::kComb)
            ASSERT_LE((*quick)[gradient].bounds(row)[d], 1.001 * bound);
          else
            ASSERT_NEAR((*quick)[gradient].bounds(row)[d], bound, 1e-3 * bound);
        }
      }
    }
  }
}

TEST(BackwardCheck, OneLostTileShowsFromEitherSideAtFullLength) {
  constexpr int64_t kTile = 64, kTrials = 32;
  const Problem problem{.sq = 16384, .sk = 16384, .op = Op::kBackward};
  std::array<std::array<float, kTrials>, 3> worst{};
  for (const Pattern pattern : {Pattern::kGauss, Pattern::kComb}) {
    BackwardInputs inputs(problem);
    fill_backward_pattern(pattern, problem, Random(1), true, inputs);
    const ExpectedGradients expected = expect_repeated_gradients(problem, inputs, kTightly).value();
    GradientHead head(problem, inputs, 0, kTightly);
    ExpectedGradients parts = no_answers(problem);
    Random random(2);
    for (int64_t trial = 0; trial < kTrials; ++trial) {
      std::vector<int64_t> lines(kTile);
      std::iota(lines.begin(), lines.end(), kTile * random.below(problem.sq / kTile));
      const int64_t lost = kTile * random.below(problem.sk / kTile);
      const AnswerRoom room = [&](Gradient gradient, size_t i) { return parts[gradient].answer({0, lines[i], 0}); };
      reference_for_queries(head, lines, room, {lost, lost + kTile});
      reference_for_keys(head, lines, room, {lost, lost + kTile});
      for (const Gradient gradient : {kDq, kDk, kDv})
        for (const int64_t row : lines)
          for (int64_t d = 0; d < problem.hd; ++d)
            worst[gradient][trial] = std::max(
                worst[gradient][trial], std::abs(parts[gradient].values(row)[d]) / expected[gradient].bounds(row)[d]);
    }
  }
  for (const Gradient gradient : {kDq, kDk, kDv}) {
    RecordProperty(std::string(kind_of(gradient).name), std::to_string(std::ranges::min(worst[gradient])));
    EXPECT_GT(std::ranges::min(worst[gradient]), 2) << kind_of(gradient).name;
  }
}

TEST(SlidingSum, KeepsSmallTermsAfterAHugeOneHasLeft) {
  Random random(9);
  SlidingSum sum(1, [](int64_t i, double* total) { *total += i == 3 ? 1e100 : 1; });
  for (KeyRange range; range.end < 500;
       range.end += random.below(5), range.begin = std::min(range.begin + random.below(4), range.end))
    EXPECT_EQ(*sum.over(range), range.contains(3) ? 1e100 : static_cast<double>(range.size()));
}

}  // namespace
}  // namespace fmha
