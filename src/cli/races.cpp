#include "cli/races.hpp"

#include <algorithm>
#include <utility>

#include "cli/console.hpp"
#include "cli/options.hpp"
#include "cli/sweep.hpp"
#include "core/text.hpp"
#include "run/lineup.hpp"

namespace fmha {

Racetrack::Racetrack(const RunOptions& options, const SessionOptions& where)
    : options_(options), session_(where, [options](std::shared_ptr<Device> device) {
        return attention_runner(std::move(device), options, embedded_sources());
      }) {}

void Racetrack::run(std::vector<Race>& races) {
  const DeviceSpec& device = session_.device();
  std::vector<Product> products;
  for (const Race& race : races)
    for (const Variant& variant : race.variants)
      products.push_back({{race.problem}, {"--kernel", {variant.kernel}}, {variant.tuning}});
  std::vector<Batch> batches = line_up(products, device, "");
  require_memory(batches, options_, device, host_memory_bytes());
  precompile(sources_of(batches, device, {}), device.arch, embedded_sources());

  Report report{.method = method_of(options_, device.simulated)};
  report.method["tuning-table"] = kNoTables;
  if (!run_sweep(session_, std::move(batches), options_, report, "")) throw Interrupted();
  for (const Result& result : report.results) {
    has_failed_ |= is_failure(result.status);
    if (is_failure(result.status))
      note(fmt::format("{}: {}\n  repro: {}", name_of(result.status), printable(result.reason),
                       repro_command(result, report.method)));
    if (result.status != Status::kPass) continue;
    std::ranges::find(races, result.problem.value(), &Race::problem)->costs[{result.kernel, result.request.tuning}] =
        result.timing ? result.timing->median_us : static_cast<double>(result.counters.at("instructions"));
  }
}

}  // namespace fmha
