#include "sweep/running.hpp"

#include <algorithm>
#include <map>

#include "core/console.hpp"
#include "results/store.hpp"
#include "sweep/commands.hpp"
#include "sweep/estimate.hpp"

namespace fmha {
namespace {

/// Each case's share of its group's estimated time, by id.
std::map<std::string, double> seconds_of(const std::vector<CaseGroup>& groups, const RunOptions& options,
                                         const DeviceSpec& device) {
  constexpr double kMinSeconds = 1e-3;
  std::map<std::string, double> seconds;
  for (const CaseGroup& group : groups) {
    const double whole = group.front().problem ? estimate_group(group, options, device).seconds : 0;
    for (const Case& one : group) seconds[one.id] = kMinSeconds + whole / static_cast<double>(group.size());
  }
  return seconds;
}

}  // namespace

bool run_groups(Session& session, std::vector<CaseGroup> groups, const RunOptions& options, Report& report,
                const std::string& report_file) {
  const std::map<std::string, double> seconds = seconds_of(groups, options, session.device());
  double total_seconds = 0;
  for (const auto& [id, share] : seconds) total_seconds += share;
  constexpr double kLongSeconds = 60;
  if (total_seconds > kLongSeconds && !options.predicts_only && session.device().capabilities().counts_work)
    note(fmt::format("simulating this takes roughly {}; fewer heads, or --inputs gauss, would shorten it",
                     duration_text(total_seconds)));

  std::optional<Journal> journal;
  if (!report_file.empty()) journal.emplace(Journal::path_for(report_file), report);

  Progress progress("running", std::ssize(seconds), total_seconds);
  const InterruptWatch interrupt;
  const auto finished = [&](Result result) {
    if (journal) journal->append(result);
    progress.advance(seconds.at(result.id), is_failure(result.status));
    report.results.push_back(std::move(result));
  };
  const auto tick = [&] {
    progress.refresh();
    return !interrupt.has_fired();
  };
  session.run(std::move(groups), {finished, tick, [&](double share) {
                                    progress.set_detail(fmt::format("{:.0f}% of a launch", 100 * share));
                                  }});
  std::ranges::stable_sort(report.results, {}, [](const Result& result) { return result.request.position; });
  return !interrupt.has_fired();
}

bool run_named(Session& session, const std::string& command, const std::vector<std::string>& names, Report& report) {
  std::vector<CaseGroup> groups;
  for (const std::string& name : names)
    groups.push_back({{.id = name,
                       .kernel = name,
                       .request = {.kernel = name, .position = std::ssize(groups)},
                       .repro = command_line({command, name, "--device", session.device().id}, report.method)}});
  report.coverage = {.total = std::ssize(names), .planned = std::ssize(names)};
  return run_groups(session, std::move(groups), {}, report);
}

}  // namespace fmha
