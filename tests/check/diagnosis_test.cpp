#include <gmock/gmock.h>

#include <algorithm>
#include <map>

#include "check/diagnosis/reach.hpp"
#include "check/diagnosis/region.hpp"
#include "check/trial.hpp"
#include "support/plain_attention.hpp"

namespace fmha {
namespace {

using testing::HasSubstr;

std::string describe(int64_t count, const std::function<bool(int64_t)>& is_wrong) {
  std::vector<Mark> marks(count);
  for (int64_t i = 0; i < count; ++i) marks[i] = is_wrong(i) ? Mark::kWrong : Mark::kRight;
  return describe_axis(marks, "row", "rows");
}

TEST(DescribeAxis, FindsRangesAndPeriods) {
  EXPECT_EQ(describe(300, [](int64_t) { return true; }), "all rows");
  EXPECT_EQ(describe(300, [](int64_t i) { return i == 7; }), "row 7");
  EXPECT_EQ(describe(300, [](int64_t i) { return i >= 256 || i < 2; }), "rows 0-1 and 256-299");
  EXPECT_EQ(describe(300, [](int64_t i) { return i % 16 >= 8; }), "rows 8-15 of every 16");
  EXPECT_EQ(describe(300, [](int64_t i) { return i % 2 == 1 && i != 51; }), "row 1 of every 2");
  EXPECT_EQ(describe(300, [](int64_t i) { return i % 37 != 5; }), "nearly all rows");
  EXPECT_EQ(describe(300, [](int64_t i) { return i % 37 == 5; }), "8 of 300 rows, from 5 to 264");
}

class DiagnosisTest : public testing::Test {
 protected:
  Diagnosis diagnose(const std::function<PlainRow(const RowId&)>& kernel) {
    Outputs outputs(problem);
    for (const RowId& row : all_rows(problem)) store_row(problem, row, kernel(row), outputs);
    Verdict verdict;
    trial.judge_into(verdict, outputs, false);
    return verdict.diagnosis.value();
  }

  PlainRow right(const RowId& row) const { return plain_attention(problem, inputs, row); }

  Problem problem{.heads = 2, .kv_heads = 2, .sq = 24, .sk = 300};
  Inputs inputs{problem};
  Trial trial = Trial::of_pattern(Pattern::kGauss, problem, {}, inputs);
};

TEST_F(DiagnosisTest, NoiseIsUnknownAndItsRegionIsMapped) {
  Random random(1);
  const Diagnosis diagnosis = diagnose([&](const RowId& row) {
    PlainRow answer = right(row);
    if (row.head == 1 && row.token >= 16)
      for (int64_t d = 32; d < 48; ++d) answer.o[d] = static_cast<double>(1 + random.below(9));
    return answer;
  });
  EXPECT_EQ(diagnosis.cause, "unknown");
  EXPECT_EQ(diagnosis.where, "O, in head 1, rows 16-23, columns 32-47");
  const ErrorMap& map = diagnosis.map;
  ASSERT_EQ(map.head, 1);
  for (int64_t y = 0; y < std::ssize(map.ratios); ++y)
    for (int64_t x = 0; x < std::ssize(map.ratios[y]); ++x)
      EXPECT_EQ(map.ratios[y][x] > 1, y * map.cell_rows >= 16 && x * map.cell_columns / 16 == 2);
}

TEST_F(DiagnosisTest, APermutationIsSpelledOut) {
  const auto permuted_by = [&](int64_t (*source)(int64_t)) {
    return diagnose([&](const RowId& row) {
      const PlainRow answer = right(row);
      PlainRow moved = answer;
      for (int64_t d = 0; d < 64; ++d) moved.o[d] = answer.o[source(d)];
      return moved;
    });
  };
  EXPECT_THAT(permuted_by([](int64_t d) { return d ^ 8; }).explanation, HasSubstr("column d xor 8"));
  EXPECT_THAT(permuted_by([](int64_t d) { return d * 5 % 64; }).explanation, HasSubstr("holds columns 0 5 10 15 20"));
}

TEST_F(DiagnosisTest, AnLseInTheOrderOfOIsNamed) {
  const Diagnosis diagnosis = diagnose([&](const RowId& row) {
    return PlainRow{right(row).o, right(row_at(row.head * problem.sq + row.token, problem)).lse};
  });
  EXPECT_EQ(diagnosis.cause, "lse-transposed");
  EXPECT_THAT(diagnosis.where, HasSubstr("the LSE alone"));
}

TEST_F(DiagnosisTest, EachModelledFaultIsNamedAsItself) {
  for (const KnownFault& fault : known_faults()) {
    const auto plainest_variant = [&](const RowId& row) {
      std::optional<PlainRow> first;
      fault.model(RowModel(problem, inputs, row, false), {.scale_factor = 1.2},
                  [&](const std::string&, const Guess& guess) {
                    if (!first) first = {guess.o, std::isnan(guess.lse) ? right(row).lse : guess.lse};
                  });
      return first;
    };
    if (!plainest_variant({})) continue;
    EXPECT_EQ(diagnose([&](const RowId& row) { return plainest_variant(row).value(); }).cause, fault.cause);
  }
}

TEST(Diagnosis, NamesFaultsInTheOptionalFeatures) {
  Problem problem{.heads = 2, .mask = Mask::kCausal, .window = 150, .softcap = 2, .sinks = true};
  set_lengths(problem, {0, 9, 20}, {400, 300, 330});
  Inputs inputs(problem);
  Trial trial = Trial::of_pattern(Pattern::kGauss, problem, {}, inputs);
  const auto cause_of = [&](void (*misread)(Problem&)) {
    Problem misread_problem = problem;
    misread(misread_problem);
    Verdict verdict;
    trial.judge_into(verdict, plain_attention(misread_problem, inputs), false);
    return verdict.diagnosis ? verdict.diagnosis->cause : "passes";
  };
  EXPECT_EQ(cause_of([](Problem&) {}), "passes");
  EXPECT_EQ(cause_of([](Problem& wrong) { wrong.window = 151; }), "window-off-by-one");
  EXPECT_EQ(cause_of([](Problem& wrong) { wrong.window.reset(); }), "window-ignored");
  EXPECT_EQ(cause_of([](Problem& wrong) { wrong.softcap.reset(); }), "softcap-ignored");
  EXPECT_EQ(cause_of([](Problem& wrong) { wrong.sinks = false; }), "sink-wrong");
  EXPECT_EQ(cause_of([](Problem& wrong) { wrong.kv_lens = {400, 400, 400}; }), "length-ignored");
  EXPECT_EQ(cause_of([](Problem& wrong) { wrong.scale = 0.25; }), "wrong-scale");
  for (const FaultReach& reach : plant_known_faults({problem}, patterns_named({}), 1))
    EXPECT_TRUE(reach.fault->concerns == nullptr || reach.detection == Detection::kCaught) << reach.fault->cause;
}

TEST(Diagnosis, NamesFaultsInListsAndScales) {
  const Problem problem{.batch = 2,
                        .heads = 2,
                        .sq = 12,
                        .sk = 400,
                        .hd = 80,
                        .mask = Mask::kCausal,
                        .window = 20,
                        .page_size = 16,
                        .fp8_cache = true,
                        .shared_kv = true,
                        .topk = 96};
  Inputs inputs(problem);
  Trial trial = Trial::of_pattern(Pattern::kGauss, problem, {}, inputs);
  const auto words_for = [&](const std::function<void(Problem&, Inputs&)>& misread) {
    Problem misread_problem = problem;
    Inputs misread_inputs(problem);
    Trial::of_pattern(Pattern::kGauss, problem, {}, misread_inputs);
    misread(misread_problem, misread_inputs);
    Verdict verdict;
    trial.judge_into(verdict, plain_attention(misread_problem, misread_inputs), false);
    return verdict.diagnosis ? verdict.diagnosis->explanation : "passes";
  };
  EXPECT_EQ(words_for([](Problem&, Inputs&) {}), "passes");
  EXPECT_THAT(words_for([](Problem& wrong, Inputs&) { wrong.window = 21; }), HasSubstr("one key too wide"));
  EXPECT_THAT(words_for([](Problem& wrong, Inputs&) { wrong.window.reset(); }), HasSubstr("the indices alone"));
  EXPECT_THAT(words_for([](Problem& wrong, Inputs&) { wrong.topk = 0; }), HasSubstr("the window alone"));
  EXPECT_THAT(words_for([](Problem&, Inputs& wrong) { wrong.scales.k = 1; }), HasSubstr("all scales left out"));
  EXPECT_THAT(words_for([](Problem&, Inputs& wrong) { std::ranges::replace(wrong.indices, kNoKey, 0); }),
              HasSubstr("counting as key 0"));
  EXPECT_THAT(
      words_for([](Problem&, Inputs& wrong) { std::copy_n(wrong.indices.begin(), 12 * 96, &wrong.indices[12 * 96]); }),
      HasSubstr("the same query of batch entry 0"));
  for (const FaultReach& reach : plant_known_faults({problem}, patterns_named({}), 1))
    EXPECT_TRUE(reach.fault->concerns == nullptr || reach.detection == Detection::kCaught) << reach.fault->cause;
}

std::map<std::string_view, Detection> detections(const std::vector<Problem>& sweep,
                                                 const std::vector<std::string>& inputs) {
  std::map<std::string_view, Detection> by_cause;
  for (const FaultReach& reach : plant_known_faults(sweep, patterns_named(inputs), 1))
    by_cause[reach.fault->cause] = reach.detection;
  return by_cause;
}

TEST(FaultReach, TwoGoodCasesCatchEveryKnownFault) {
  const Problem ragged{.batch = 2, .heads = 4, .kv_heads = 2, .sq = 40, .sk = 389};
  for (const auto& [cause, detection] : detections({ragged, {.sq = 40, .sk = 389, .mask = Mask::kCausal}}, {}))
    EXPECT_EQ(detection, Detection::kCaught) << cause;
}

TEST(FaultReach, TellsShapesThatMissAFaultFromInputsThatHideIt) {
  const auto classic = detections({{.sk = 128}, {.sk = 512}}, {"classic"});
  EXPECT_EQ(classic.at("tail-unmasked"), Detection::kUnreached);
  EXPECT_EQ(classic.at("mask-off-by-one"), Detection::kUnreached);
  EXPECT_EQ(classic.at("wrong-scale"), Detection::kMissed);
  EXPECT_EQ(classic.at("stale-v"), Detection::kCaught);
  EXPECT_EQ(detections({{.sk = 128}}, {}).at("no-rescale"), Detection::kUnreached);
}

}  // namespace
}  // namespace fmha
