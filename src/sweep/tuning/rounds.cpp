#include "sweep/tuning/rounds.hpp"

#include "core/console.hpp"
#include "core/text.hpp"
#include "run/attention/group.hpp"
#include "sweep/cases.hpp"
#include "sweep/commands.hpp"
#include "sweep/estimate.hpp"
#include "sweep/running.hpp"
#include "sweep/sources.hpp"

namespace fmha {

RoundRunner::RoundRunner(const RunOptions& options, const SessionOptions& where, bool by_prediction)
    : options_(options), by_prediction_(by_prediction), session_(where, [this](std::shared_ptr<Device> device) {
        return attention_runner(std::move(device), registry_.candidates(), options_);
      }) {}

void RoundRunner::run(std::vector<Round>& rounds) {
  const DeviceSpec& device = session_.device();
  std::vector<Product> products;
  for (const Round& round : rounds)
    for (const Variant& variant : round.variants)
      products.push_back({{round.problem}, {"--kernel", {variant.kernel}}, {variant.tuning}});
  std::vector<CaseGroup> groups = plan_cases(products, registry_, session_.target());
  require_memory(groups, options_, device, host_memory_bytes());
  precompile(sources_of(groups), device.arch, registry_.sources());

  Report report{.method = method_of(options_, device.capabilities())};
  report.method["tuning-table"] = kNoTables;
  for (CaseGroup& group : groups)
    for (Case& one : group) one.repro = repro_command(one, device.id, report.method);
  if (!run_groups(session_, std::move(groups), options_, report)) throw Interrupted();

  for (const Result& result : report.results) {
    has_failed_ |= is_failure(result.status);
    if (is_failure(result.status))
      note(fmt::format("{}: {}\n  repro: {}", name_of(result.status), printable(result.reason), result.repro));
    if (by_prediction_ ? !result.prediction : result.status != Status::kPass) continue;
    std::ranges::find(rounds, result.problem.value(), &Round::problem)->costs[{result.kernel, result.request.tuning}] =
        by_prediction_  ? result.prediction->time_us
        : result.timing ? result.timing->median_us
                        : static_cast<double>(result.counters.at("instructions"));
  }
}

}  // namespace fmha
