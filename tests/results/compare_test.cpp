#include "results/compare.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "core/error.hpp"
#include "core/statistics.hpp"
#include "results/reports.hpp"

namespace fmha {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Gate compare(const Report& before, const Report& after, const GateOptions& options) {
  return fmha::compare({&before, 1}, after, options);
}

Report with_samples(const std::vector<double>& samples) {
  Report report = report_of(1);
  report.results[0].timing = {.median_us = estimate_median(samples).median, .samples_us = samples};
  return report;
}

class CompareTest : public testing::Test {
 protected:
  Report run(int cases, double us, double noise = 0.002, double drift = 0, const std::string& device = "card") {
    Report report = report_of(cases, device);
    for (Result& result : report.results)
      result.timing = timing_of(us * std::exp(drift * std::normal_distribution()(random)), noise, random);
    return report;
  }

  Report with_peer(Report report, double us) {
    for (Result peer : std::vector(report.results)) {
      peer.kernel = kPeerKernel;
      peer.id = result_id(*peer.problem, kPeerKernel, {});
      peer.timing = timing_of(us, 0.002, random);
      report.results.push_back(peer);
    }
    return report;
  }

  static Change only_change(const Report& before, const Report& after, const GateOptions& options = {}) {
    const Gate gate = compare(before, after, options);
    EXPECT_EQ(gate.cases.size(), 1);
    return gate.cases.at(0).change;
  }

  std::mt19937 random{1};
};

TEST(Significance, TheBarRisesWithTheNumberOfCases) {
  EXPECT_NEAR(critical_z(1), 2.326, 1e-3);
  EXPECT_NEAR(critical_z(10), 3.090, 1e-3);
}

TEST_F(CompareTest, OneDisturbedRunOfTheBaselineHidesNothing) {
  for (const double disturbed : {50.0, 130.0, 1000.0}) {
    std::vector<Report> baselines{run(1, 100), run(1, disturbed), run(1, 100.3)};
    const Gate gate = fmha::compare(baselines, run(1, 110), {});
    EXPECT_EQ(gate.count(Change::kSlower), 1);
    EXPECT_THAT(gate.warnings, testing::ElementsAre(HasSubstr("1 of the baseline's runs")));
    EXPECT_EQ(fmha::compare(baselines, run(1, 100), {}).count(Change::kSame), 1);
    baselines.pop_back();
    EXPECT_EQ(fmha::compare(baselines, run(1, 110), {}).count(Change::kSame), 0);
  }
}

TEST_F(CompareTest, SlowerTakesBothTheThresholdAndConfidence) {
  EXPECT_EQ(only_change(run(1, 100), run(1, 105)), Change::kSlower);
  EXPECT_EQ(only_change(run(1, 100), run(1, 102.5)), Change::kSame);
  EXPECT_EQ(only_change(run(1, 100), run(1, 105), {.threshold = 0.1}), Change::kSame);
  EXPECT_EQ(only_change(run(1, 100), run(1, 90)), Change::kFaster);
  EXPECT_EQ(only_change(run(1, 100, 0.2), run(1, 105, 0.2)), Change::kNoisy);
  EXPECT_EQ(only_change(run(1, 100, 0.2), run(1, 100, 0.2)), Change::kNoisy);
  EXPECT_EQ(only_change(run(1, 100, 0.2), run(1, 200, 0.2)), Change::kSlower);
}

TEST_F(CompareTest, DriftRaisesFewAlarmsEvenInALargeSweep) {
  int alarms = 0;
  const double drift = kDefaultDrift;
  for (int pair = 0; pair < 20; ++pair)
    alarms += compare(run(1000, 100, 0.005, drift), run(1000, 100, 0.005, drift), {}).count(Change::kSlower) > 0;
  EXPECT_LE(alarms, 1);
}

TEST_F(CompareTest, AnOutlierOnEitherSideHidesNoRegression) {
  const std::vector<double> usual{99.7, 99.8, 99.9, 100, 100.1, 100.2, 100.3};
  const auto changed = [&](double factor, double outlier) {
    std::vector<double> samples = usual;
    samples[3] *= outlier;
    for (double& us : samples) us *= factor;
    return with_samples(samples);
  };
  for (const double outlier : {0.02, 0.7, 1.3, 5.0, 50.0})
    for (const double slowdown : {1.2, 10.0}) {
      EXPECT_EQ(only_change(changed(1, 1), changed(slowdown, outlier)), Change::kSlower) << outlier;
      EXPECT_EQ(only_change(changed(1, outlier), changed(slowdown, 1)), Change::kSlower) << outlier;
      EXPECT_EQ(only_change(changed(1, outlier), changed(1, 1)), Change::kSame) << outlier;
    }
}

TEST_F(CompareTest, SamplesThatDoNotOverlapAreSlowerHoweverWideTheyAre) {
  const Report before = with_samples({60, 70, 80, 90, 100, 110, 119});
  EXPECT_EQ(only_change(before, with_samples({120, 125, 130, 140, 150, 160, 170})), Change::kSlower);
  EXPECT_EQ(only_change(before, with_samples({70, 80, 90, 100, 110, 120, 130})), Change::kNoisy);
}

TEST_F(CompareTest, SeveralRunsOfTheBaselineTeachItTheDrift) {
  const auto outcomes = [&](double drift, double slowdown, int runs) {
    int64_t slower = 0;
    for (int trial = 0; trial < 20; ++trial) {
      std::vector<Report> baselines(runs);
      for (Report& baseline : baselines) baseline = run(10, 100, 0.002, drift);
      slower +=
          fmha::compare(baselines, run(10, 100 * slowdown, 0.002, drift), {.threshold = 0.02}).count(Change::kSlower);
    }
    return slower;
  };
  EXPECT_LT(outcomes(0.001, 1.025, 1), 20);
  EXPECT_GE(outcomes(0.001, 1.025, 5), 198);
  EXPECT_EQ(outcomes(0.001, 1, 5), 0);
  EXPECT_GT(outcomes(0.015, 1, 1), 5);
  EXPECT_LE(outcomes(0.015, 1, 5), 2);
}

TEST_F(CompareTest, APartialBaselineLetsNoCasePassAsNew) {
  const Report whole = run(4, 100);
  Report first = whole, second = whole;
  first.results.resize(2);
  second.results.erase(second.results.begin(), second.results.begin() + 2);
  EXPECT_THAT([&] { compare(first, whole, {}); }, ThrowsMessage<InputError>(HasSubstr("finish it with --resume")));
  first.coverage.planned = second.coverage.planned = 2;
  EXPECT_THAT([&] { compare(first, whole, {}); }, ThrowsMessage<InputError>(HasSubstr("give all its shards")));
  EXPECT_EQ(compare(first, first, {}).count(Change::kSame), 2);
  EXPECT_EQ(fmha::compare(std::vector{first, second}, run(5, 100), {}).count(Change::kNew), 1);
}

TEST_F(CompareTest, AnotherCheckIsNoted) {
  for (const char* flag : {"inputs", "min-cosine", "declare"}) {
    Report after = run(1, 100);
    after.method[flag] = "laxer";
    EXPECT_THAT(compare(run(1, 100), after, {}).warnings,
                testing::ElementsAre(HasSubstr(fmt::format("the new run with --{} laxer", flag))));
  }
}

TEST_F(CompareTest, APeerIsFoundInAnyCase) {
  Report report = with_peer(run(1, 100), 110);
  report.results.back().kernel = "Ref";
  for (const char* name : {"Ref", "ref"}) EXPECT_EQ(only_change(report, report, {.relative_to = name}), Change::kSame);
}

TEST_F(CompareTest, WhatANewVersionDoesToCountersIsNoRegression) {
  const auto counted = [](const char* version, const char* request, int64_t instructions) {
    Report report = report_of(1, "simulator");
    report.tool.version = version;
    report.results[0].request.kernel = request;
    report.results[0].counters = {{"instructions", instructions}};
    return report;
  };
  EXPECT_THAT(compare(counted("1", "ours", 1000), counted("2", "ours", 1500), {}).cases,
              testing::ElementsAre(testing::AllOf(testing::Field(&CaseChange::change, Change::kSame),
                                                  testing::Field(&CaseChange::note, HasSubstr("fmha-bench 1 -> 2")))));
  EXPECT_EQ(only_change(counted("1", "/mine.json", 1000), counted("2", "/mine.json", 1005)), Change::kSame);
  EXPECT_EQ(only_change(counted("1", "/mine.json", 1000), counted("2", "/mine.json", 1500)), Change::kSlower);
  EXPECT_EQ(only_change(counted("2", "ours", 1000), counted("2", "ours", 1005)), Change::kSlower);
}

TEST_F(CompareTest, ARatioIsToTheFastestOtherKernel) {
  Report report = with_peer(run(1, 100, 0), 139);
  EXPECT_THAT(summarize(report.results).speedups_over_fastest, testing::IsEmpty());
  for (const auto& [kernel, us] : {std::pair("fa3", 117.0), std::pair("ours", 110.0)}) {
    report.results.push_back(run(1, us, 0).results[0]);
    report.results.back().kernel = kernel;
  }
  const Rival rival = rivals_of(report.results).at(0).value();
  EXPECT_EQ(rival.kernel, "fa3");
  EXPECT_DOUBLE_EQ(rival.speedup, 1.17);
  EXPECT_EQ(summarize(report.results).speedups_over_fastest.at(0).variant, "ours");
}

TEST_F(CompareTest, EachChangeOfStatusHasItsName) {
  Report before = run(7, 100);
  Report after = run(8, 100);
  after.results[0].status = Status::kHang;
  after.results[1].status = Status::kUnsupported;
  before.results[2].status = after.results[2].status = Status::kFail;
  before.results[3].status = Status::kFail;
  after.results[4].timing.reset();
  after.results.erase(after.results.begin() + 5);
  std::vector<Change> changes;
  for (const CaseChange& change : compare(before, after, {}).cases) changes.push_back(change.change);
  using enum Change;
  EXPECT_THAT(changes,
              testing::ElementsAre(kNewlyFailing, kMissing, kStillFailing, kFixed, kNoisy, kMissing, kSame, kNew));
}

TEST_F(CompareTest, AutoIsFollowedToAnotherKernel) {
  Report before = run(1, 100);
  Report after = run(1, 120);
  before.results[0].request.kernel = after.results[0].request.kernel = kAutoKernel;
  after.results[0].id = result_id(*after.results[0].problem, "other", {});
  EXPECT_EQ(only_change(before, after), Change::kSlower);
}

TEST_F(CompareTest, ARatioToThePeerSurvivesAChangeOfMachine) {
  const GateOptions relative{.relative_to = "cudnn"};
  const Report before = with_peer(run(1, 100), 110);
  EXPECT_EQ(only_change(before, with_peer(run(1, 200, 0.002, 0, "slow card"), 220), relative), Change::kSame);
  EXPECT_EQ(only_change(before, with_peer(run(1, 55, 0.002, 0, "fast card"), 55), relative), Change::kSlower);
}

TEST_F(CompareTest, WhatCannotBeComparedIsNeverAPass) {
  const Report before = run(2, 100);
  const auto refuses = [&](const Report& after, const char* why, const GateOptions& options = {}) {
    EXPECT_THAT([&] { compare(before, after, options); }, ThrowsMessage<InputError>(HasSubstr(why)));
  };
  refuses(run(2, 100, 0, 0, "other card"), "--relative-to cudnn");
  refuses(report_of(2, "simulator"), "cannot be compared");
  refuses(report_of(2), "nothing to compare");
  refuses(report_of(0), "no result in common");
  refuses(before, "no problem has a time for cudnn", {.relative_to = "cudnn"});
  Report warm = before;
  warm.method["cache"] = "warm";
  refuses(warm, "--cache warm");
}

TEST_F(CompareTest, ASimulatorsCountersAreExact) {
  const auto counted = [](int64_t flops, int64_t instructions, int64_t spills) {
    Report report = report_of(1, "simulator");
    report.results[0].counters = {{"mma_flops", flops}, {"instructions", instructions}, {"spill_bytes", spills}};
    return report;
  };
  const Report before = counted(1000, 1000, 0);
  EXPECT_EQ(only_change(before, before), Change::kSame);
  EXPECT_EQ(only_change(before, counted(1001, 500, 0)), Change::kSlower);
  EXPECT_EQ(only_change(before, counted(1001, 1000, 0), {.threshold = 0.01}), Change::kSame);
  EXPECT_EQ(only_change(before, counted(1000, 1000, 8), {.threshold = 0.01}), Change::kSlower);
  EXPECT_EQ(only_change(before, counted(1000, 999, 0)), Change::kFaster);
}

}  // namespace
}  // namespace fmha
