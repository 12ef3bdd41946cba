#include "results/compare.hpp"

#include <gmock/gmock.h>

#include "core/error.hpp"
#include "core/statistics.hpp"
#include "results/reports.hpp"

namespace fmha {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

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
  const double drift = GateOptions().drift;
  for (int pair = 0; pair < 20; ++pair)
    alarms += compare(run(1000, 100, 0.005, drift), run(1000, 100, 0.005, drift), {}).count(Change::kSlower) > 0;
  EXPECT_LE(alarms, 1);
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
