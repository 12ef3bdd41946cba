#include "sweep/shrink/failures.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "core/console.hpp"
#include "core/error.hpp"
#include "run/attention/group.hpp"
#include "sweep/cases.hpp"
#include "sweep/commands.hpp"
#include "sweep/shrink/search.hpp"

namespace fmha {
namespace {

constexpr size_t kMaxKinds = 4;

/// Errors are left out: one that comes from a compiler does not depend on sizes.
bool is_shrinkable(const Result& result) { return is_failure(result.status) && result.status != Status::kError; }

std::string finding_of(const Result& result) {
  return has_error(result.findings) ? first_error(result.findings)->kind : "";
}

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

struct Failure {
  Case smallest;
  std::string inputs;
};

Failure smallest_like(const Result& failure, Session& session, const Registry& registry,
                      const InterruptWatch& interrupt) {
  Failure found{{.problem = failure.problem, .kernel = failure.kernel, .request = failure.request},
                failing_inputs(failure)};
  const auto fails = [&](const Attempt& smaller) {
    const Product product{{smaller.problem}, {"--kernel", {failure.kernel}}, {smaller.tuning}};
    const Case one = plan_cases({product}, registry, session.target()).front().front();
    if (interrupt.has_fired() || one.refusal) return false;
    bool alike = false;
    const auto finished = [&](const Result& result) {
      alike = result.status == failure.status && finding_of(result) == finding_of(failure);
      if (alike) found = {one, failing_inputs(result)};
    };
    session.run({{one}}, {finished, [&] { return !interrupt.has_fired(); }});
    return alike;
  };
  shrink({failure.problem.value(), failure.request.for_planner()}, fails);
  return found;
}

}  // namespace

void shrink_failures(Report& report, const Registry& registry, RunOptions options, SessionOptions where) {
  std::set<decltype(kind_of({}))> kinds;
  std::vector<Result*> failures;
  for (Result& result : report.results)
    if (is_shrinkable(result) && kinds.size() < kMaxKinds && kinds.insert(kind_of(result)).second)
      failures.push_back(&result);
  if (failures.empty()) return;

  options.dump_path.clear();
  options.explain = false;
  where.simulator.trace_path.clear();
  where.simulator.inspect.reset();
  if (std::ranges::none_of(failures, [](const Result* result) { return failing_inputs(*result) == "timed"; }))
    options.timing.reset();
  Session session(where, [&](std::shared_ptr<Device> device) {
    return attention_runner(std::move(device), registry.candidates(), options);
  });
  const InterruptWatch interrupt;
  for (Result* failure : failures) {
    note(fmt::format("shrinking {}", failure->id));
    const auto [smallest, inputs] = smallest_like(*failure, session, registry, interrupt);
    Method method = report.method;
    if (!inputs.empty() && inputs != "timed") method["inputs"] = inputs;
    if (!failure->request.from_table.empty() && smallest.request.from_table.empty()) method["tuning-table"] = kNoTables;
    failure->shrunk = repro_command(smallest, session.device().id, method);
  }
}

}  // namespace fmha
