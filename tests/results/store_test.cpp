#include "results/store.hpp"

#include <gmock/gmock.h>

#include <limits>

#include "results/json.hpp"
#include "results/merge.hpp"
#include "results/reports.hpp"
#include "support/temp_dir.hpp"

namespace fmha {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(ReportJson, KeepsEveryField) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::mt19937 random(1);
  Report report = report_of(2);
  report.results[0].timing = timing_of(3.9, 0.01, random);
  report.results[0].timing->card = CardState{1980, 400, {"sw_power_cap"}};
  Result& failed = report.results[1];
  failed.status = Status::kFail;
  failed.reason = "two\nlines, \"quoted\"";
  failed.tuning = {{"stages", 3}};
  failed.problem->scale = 0.1;
  failed.check = {
      .cosine = 0.5,
      .worst_ratio = kInfinity,
      .comparisons = {{.inputs = "gauss", .gain_ratio = 2, .worst = Element{.tensor = "lse", .expected = -kInfinity}}},
      .diagnosis = Diagnosis{.cause = "no-rescale", .map = {.ratios = {{-1, kInfinity}}}}};
  failed.findings = {{"race", "why", {"k.cu", 7, {{1, 2, 3}}, 4, "st.shared", 90}, Site{.line = 9}, UINT64_MAX}};

  const Report read = report_from_json(report_to_json(report), "r.json");
  EXPECT_EQ(read.results, report.results);
  EXPECT_EQ(report_to_json(read), report_to_json(report));
}

TEST(ReportJson, NamesTheFieldThatIsWrong) {
  const std::vector<std::pair<const char*, const char*>> faults{
      {R"({"hd": 64})", "not a report"},
      {R"({"schema": 2, "results": []})", "needs a newer fmha-bench"},
      {R"({"schema": 1, "results": [{"id": "a"}]})", "r.json: results[0]: 'status' is missing"},
      {R"({"schema": 1, "results": [{"id": "a", "status": "pas"}]})", "did you mean 'pass'?"},
      {R"({"schema": 1, "results": [{"id": "a", "status": "pass", "timing": {"median_us": []}}]})",
       "results[0].timing.median_us: expected a number"},
      {R"({"schema": 1, "results": [{"id": "a", "status": "pass", "timing": {"median_us": 0}}]})",
       "not a positive number"},
      {R"({"schema": 1, "results": [{"id": "a", "status": "pass"}, {"id": "a", "status": "fail"}]})",
       "two results have the id 'a'"},
      {R"({"schema": 1, "results": [)", "r.json: parse error at line 1"},
  };
  for (const auto& fault : faults)
    EXPECT_THAT([&] { report_from_json(fault.first, "r.json"); }, ThrowsMessage<InputError>(HasSubstr(fault.second)))
        << fault.first;
}

TEST(Journal, CutAtAnyByteItKeepsEachWholeResult) {
  const TempDir dir;
  const Report whole = report_of(3);
  Report start = whole;
  start.results.resize(1);
  Journal journal(dir / "j", start);
  std::vector<size_t> ends{read_file(dir / "j").size()};
  for (const Result& result : {whole.results[1], whole.results[2]}) {
    journal.append(result);
    ends.push_back(read_file(dir / "j").size());
  }
  EXPECT_EQ(read_report(dir / "j").results, whole.results);
  for (size_t size = ends.back(); size >= ends.front(); --size) {
    std::filesystem::resize_file(dir / "j", size);
    ASSERT_EQ(read_report(dir / "j").results.size(), std::ranges::upper_bound(ends, size) - ends.begin());
  }
}

NamedReport shard_of(int shard, int shards) {
  Report report = report_of(7);
  std::erase_if(report.results, [&](const Result& result) { return result.request.position % shards != shard - 1; });
  report.coverage = {"sweep", 7, std::ssize(report.results), shard, shards};
  return {fmt::format("{}.json", shard), report};
}

TEST(Merge, ShardsInAnyOrderGiveTheWholeSweep) {
  const Merged merged = merge({shard_of(3, 3), shard_of(1, 3), shard_of(2, 3)});
  EXPECT_EQ(report_to_json(merged.report), report_to_json(report_of(7)));
  EXPECT_THAT(merged.gaps, ElementsAre());
}

TEST(Merge, NamesGapsAndOverlapsAndHidesNoFailure) {
  NamedReport failed = shard_of(1, 3);
  failed.path = "first-try.json";
  failed.report.results[0].status = Status::kHang;
  const Merged merged = merge({failed, shard_of(1, 3), shard_of(3, 3)});
  EXPECT_THAT(merged.gaps, ElementsAre("no report for shard 2/3"));
  EXPECT_THAT(merged.overlaps, ElementsAre(HasSubstr("first-try.json and 1.json both hold b1-h1-kv1-sq1-sk1-")));
  EXPECT_EQ(merged.report.results[0].status, Status::kHang);
  EXPECT_FALSE(merged.report.is_complete());
}

TEST(Merge, TakesItsMethodFromTheFirstReportThatHasOne) {
  NamedReport probes{"probes.json", report_of(1)};
  probes.report.method.clear();
  probes.report.coverage.sweep.clear();
  probes.report.results[0].id = "qk";
  const NamedReport sweep = shard_of(1, 1);
  EXPECT_EQ(merge({probes, sweep}).report.method, sweep.report.method);
}

TEST(Merge, RefusesAnotherDeviceOrMethod) {
  EXPECT_THROW(merge({{"a", report_of(1)}, {"b", report_of(1, "other")}}), InputError);
  NamedReport untimed = shard_of(2, 2);
  untimed.report.method.clear();
  EXPECT_THAT([&] { merge({shard_of(1, 2), untimed}); },
              ThrowsMessage<InputError>(HasSubstr("with --cache cold and 2.json without --cache")));
}

TEST(Summary, GivesGeometricMeansOverThePeer) {
  Report report = report_of(2);
  for (const double us : {2.0, 8.0}) {
    Result& ours = report.results[us > 2];
    ours.timing = Timing{.median_us = 1};
    report.results.push_back({.id = fmt::format("peer{}", us),
                              .problem = ours.problem,
                              .kernel = "cudnn",
                              .timing = Timing{.median_us = us}});
  }
  const MeanSpeedup mean = summarize(report.results).speedups.at(0);
  EXPECT_DOUBLE_EQ(mean.geometric_mean, 4);
  EXPECT_EQ(mean.lowest, 2);
}

}  // namespace
}  // namespace fmha
