#include "cli/shrinking.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "cli/console.hpp"
#include "cli/options.hpp"
#include "core/error.hpp"
#include "run/lineup.hpp"
#include "run/shrink.hpp"

namespace fmha {
namespace {

constexpr size_t kMostKinds = 4;

/// Errors are left out: one that comes from a compiler does not depend on sizes.
bool is_shrinkable(const Result& result) { return is_failure(result.status) && result.status != Status::kError; }

std::string finding_of(const Result& result) { return result.findings.empty() ? "" : result.findings.front().kind; }

auto kind_of(const Result& result) {
  const bool diagnosed = result.check && result.check->diagnosis;
  return std::tuple(result.kernel, result.status, finding_of(result), diagnosed ? result.check->diagnosis->cause : "");
}

/// The name of the first inputs that gave a wrong answer, or "".
std::string failing_inputs(const Result& result) {
  if (!result.check) return "";
  const auto failed = std::ranges::find(result.check->comparisons, false, &Comparison::passed);
  return failed == result.check->comparisons.end() ? "" : failed->inputs;
}

Result smallest_like(const Result& failure, Session& session, const Plugins& plugins, const InterruptWatch& interrupt) {
  Result smallest = failure;
  const auto fails = [&](const Case& smaller) {
    const Product product{{smaller.problem}, {"--kernel", {failure.kernel}}, {smaller.tuning}};
    std::vector<Batch> batches = line_up({product}, session.device(), session.why_no_peer(), plugins);
    if (interrupt.has_fired() || batches.front().front().status == Status::kUnsupported) return false;
    bool alike = false;
    const auto finished = [&](Result result) {
      alike = result.status == failure.status && finding_of(result) == finding_of(failure);
      if (alike) smallest = std::move(result);
    };
    session.run(std::move(batches), {finished, [&] { return !interrupt.has_fired(); }});
    return alike;
  };
  shrink({failure.problem.value(), failure.request.for_planner()}, fails);
  return smallest;
}

}  // namespace

void shrink_failures(Report& report, RunOptions options, SessionOptions where, const SourceFiles& sources,
                     const Plugins& plugins) {
  std::set<decltype(kind_of({}))> kinds;
  std::vector<Result*> failures;
  for (Result& result : report.results)
    if (is_shrinkable(result) && kinds.size() < kMostKinds && kinds.insert(kind_of(result)).second)
      failures.push_back(&result);
  if (failures.empty()) return;

  options.dump_path.clear();
  where.simulator.trace_path.clear();
  if (std::ranges::none_of(failures, [](const Result* result) { return failing_inputs(*result) == "timed"; }))
    options.timing.reset();
  Session session(where, [&](std::shared_ptr<Device> device) {
    return attention_runner(std::move(device), options, sources, plugins);
  });
  const InterruptWatch interrupt;
  for (Result* failure : failures) {
    note(fmt::format("shrinking {}", failure->id));
    const Result smallest = smallest_like(*failure, session, plugins, interrupt);
    Method method = report.method;
    if (const std::string inputs = failing_inputs(smallest); !inputs.empty() && inputs != "timed")
      method["inputs"] = inputs;
    if (!failure->request.from_table.empty() && smallest.request.from_table.empty()) method["tuning-table"] = kNoTables;
    failure->shrunk = repro_command(smallest, method);
  }
}

}  // namespace fmha
