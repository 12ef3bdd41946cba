#include "worker/pool.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <thread>

#include "core/error.hpp"

namespace fmha {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr double kTimeoutSeconds = 1;

LaunchProgress report_progress;

/// Each case does what its kernel's name says. As in a real run, all are launched before any has its result.
bool act(const CaseGroup& group, const GroupEvents& events) {
  static bool has_leaked = false;
  for (size_t i = 0; i < group.size(); ++i) {
    const std::string& deed = group[i].kernel;
    events.running(i);
    if (deed == "hang") pause();
    if (deed == "crash") std::raise(SIGSEGV);
    if (deed == "killed") std::raise(SIGKILL);
    if (deed == "throw") throw Error("first line\nsecond line");
    if (deed == "refuse") throw InputError("q holds NaN");
    if (deed == "full-disk") throw WriteError("no space left");
    if (deed == "leak") has_leaked = true;
    if (deed == "hungry" && has_leaked) {
      events.finished(i, {.id = group[i].id, .status = Status::kError, .reason = "out of memory"});
      continue;
    }
    for (int step = 0; deed == "long" && step < 5; ++step) {
      std::this_thread::sleep_for(0.3s * kTimeoutSeconds);
      report_progress(step / 5.0, 0);
    }
    if (deed == "silent") return true;
    if (deed == "fault") {
      events.finished(i, {.id = group[i].id, .status = Status::kFault, .reason = "illegal address"});
      return false;
    }
    events.running(std::nullopt);
    if (deed == "slow-host") std::this_thread::sleep_for(1.2s * kTimeoutSeconds);
    if (deed == "host-crash") std::abort();
  }
  for (size_t i = 0; i < group.size(); ++i)
    events.finished(i, {.id = group[i].id, .status = Status::kPass, .counters = {{"pid", getpid()}}});
  return true;
}

WorkerTasks fake_tasks() {
  return {.survey = [] { return Survey{.why_no_gpu = std::to_string(getpid())}; },
          .open = [](const std::string& device, const LaunchProgress& progress) -> GroupRunner {
            report_progress = progress;
            if (device == "absent") throw EnvironmentError("no such card");
            return act;
          }};
}

class WorkerPoolTest : public testing::Test {
 protected:
  /// The results' ids are "group.case".
  void run(const std::vector<std::vector<std::string>>& deeds, const std::vector<std::string>& devices = {"a"}) {
    std::vector<CaseGroup> groups(deeds.size());
    for (size_t b = 0; b < deeds.size(); ++b)
      for (const std::string& deed : deeds[b])
        groups[b].push_back(
            {.id = fmt::format("{}.{}", b, groups[b].size()), .kernel = deed, .repro = "repro " + deed});
    const auto keep = [this](const Result& result) { EXPECT_TRUE(results.emplace(result.id, result).second); };
    pool.run(groups, {devices, timeout}, {keep, [this] { return results.size() < stop_after; }});
  }

  int64_t passes() const {
    return std::ranges::count_if(results, [](const auto& entry) { return entry.second.status == Status::kPass; });
  }

  WorkerPool pool{fake_tasks()};
  std::map<std::string, Result> results;
  Timeout timeout{kTimeoutSeconds};
  size_t stop_after = SIZE_MAX;
};

TEST_F(WorkerPoolTest, OneWorkerSurveysAndRunsEveryGroup) {
  const int64_t worker = std::stoll(pool.survey().why_no_gpu);
  run({{"ok", "ok"}, {"ok"}});
  EXPECT_NE(worker, getpid());
  ASSERT_EQ(passes(), 3);
  for (const auto& [id, result] : results) EXPECT_EQ(result.counters.at("pid"), worker);
  EXPECT_EQ(results.at("1.0").repro, "repro ok");
}

TEST_F(WorkerPoolTest, OneHangAmongAHundredLeavesNinetyNine) {
  std::vector<std::vector<std::string>> deeds(25, {"ok", "ok", "ok", "ok"});
  deeds[7][2] = "hang";
  run(deeds);
  EXPECT_EQ(passes(), 99);
  EXPECT_EQ(results.at("7.2").status, Status::kHang);
  EXPECT_THAT(results.at("7.2").reason, HasSubstr("--timeout"));
}

TEST_F(WorkerPoolTest, EachMishapCostsOnlyItsOwnResult) {
  run({{"ok", "crash", "ok", "fault", "throw", "killed", "ok"}, {"silent"}, {"host-crash"}, {"ok"}});
  EXPECT_EQ(passes(), 4);
  EXPECT_EQ(results.at("0.1").status, Status::kFault);
  EXPECT_THAT(results.at("0.1").reason, HasSubstr("Segmentation fault"));
  EXPECT_EQ(results.at("0.3").reason, "illegal address");
  EXPECT_EQ(results.at("0.4").reason, "first line\nsecond line");
  for (const char* id : {"0.4", "0.5", "1.0", "2.0"}) EXPECT_EQ(results.at(id).status, Status::kError) << id;
}

TEST_F(WorkerPoolTest, ALeakCostsNoOtherCaseItsResult) {
  run({{"leak", "hungry"}, {"leak"}, {"hungry"}, {"hungry"}});
  EXPECT_EQ(passes(), 5);
}

TEST_F(WorkerPoolTest, AFullDiskEndsTheSweepAndBlamesNobody) {
  EXPECT_THROW(run({{"full-disk"}}), EnvironmentError);
  EXPECT_TRUE(results.empty());
}

TEST_F(WorkerPoolTest, ALaunchThatMakesProgressOutlastsOnlyTheDefaultTimeout) {
  run({{"long"}});
  EXPECT_EQ(std::exchange(results, {}).at("0.0").status, Status::kHang);
  timeout.restarts_on_progress = true;
  run({{"long"}});
  EXPECT_EQ(passes(), 1);
}

TEST_F(WorkerPoolTest, HostWorkHasNoDeadline) {
  run({{"slow-host"}});
  EXPECT_EQ(passes(), 1);
}

TEST_F(WorkerPoolTest, SeveralDevicesShareTheBatches) {
  run({{"hang"}, {"ok"}, {"ok"}, {"ok"}}, {"a", "b"});
  EXPECT_EQ(results.at("0.0").device, "a");
  for (const char* id : {"1.0", "2.0", "3.0"}) EXPECT_EQ(results.at(id).device, "b") << id;
}

TEST_F(WorkerPoolTest, ADeviceThatDoesNotOpenEndsTheSweep) {
  EXPECT_THAT([&] { run({{"ok"}}, {"absent"}); }, testing::ThrowsMessage<EnvironmentError>("no such card"));
}

TEST_F(WorkerPoolTest, BadInputThatOnlyAWorkerSeesEndsTheSweep) {
  EXPECT_THAT([&] { run({{"refuse"}}); }, testing::ThrowsMessage<InputError>("q holds NaN"));
}

TEST_F(WorkerPoolTest, StoppingLeavesNoWorkerAndBlamesNobody) {
  stop_after = 1;
  run({{"hang"}, {"ok"}, {"hang"}}, {"a", "b"});
  ASSERT_EQ(results.size(), 1);
  EXPECT_NE(kill(static_cast<pid_t>(results.at("1.0").counters.at("pid")), 0), 0);
}

}  // namespace
}  // namespace fmha
