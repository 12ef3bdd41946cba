#include "cli/fault_reach.hpp"

#include <algorithm>
#include <iterator>

#include "check/diagnosis/reach.hpp"
#include "cli/options.hpp"
#include "config/expand.hpp"
#include "core/error.hpp"
#include "report/terminal.hpp"

namespace fmha {
namespace {

Grid table_of(const std::vector<FaultReach>& reaches) {
  Grid grid{.columns = {{"planted fault"}, {"caught by"}, {"inputs"}, {"error/bound", true}}};
  for (const FaultReach& reach : reaches) {
    if (reach.detection != Detection::kCaught) continue;
    grid.columns[0].cells.emplace_back(reach.fault->summary);
    grid.columns[1].cells.push_back(reach.problem_id);
    grid.columns[2].cells.push_back(reach.inputs);
    grid.columns[3].cells.push_back(fmt::format("{:.3g}", reach.ratio));
  }
  return grid;
}

std::string warning_for(const FaultReach& reach) {
  if (reach.detection == Detection::kUnreached)
    return fmt::format("  {}: {} would pass\n", reach.fault->lacking, reach.fault->summary);
  return fmt::format("  these inputs hide it (at most {:.2f} of the bound): {} would pass\n", reach.ratio,
                     reach.fault->summary);
}

}  // namespace

Flags sweep_flags() {
  Flags flags = key_flags();
  std::erase_if(flags, [](const Flag& flag) { return find_key(flag.name)->group != Key::Group::kProblem; });
  return flags + key_flags({"inputs", "seed"});
}

std::string report_fault_reach(const Arguments& arguments) {
  const Config config = config_of(arguments);
  const Settings flags = settings_of(arguments);
  const RunOptions options = run_options(config.shared.overridden_by(flags), arguments);
  if (!options.load_path.empty()) throw InputError("faults are planted on the input patterns: leave out 'load'");
  std::vector<Problem> problems;
  for (const Product& product : expand(config.products(flags)))
    std::ranges::copy(product.problems, std::back_inserter(problems));

  const std::vector<FaultReach> reaches = plant_known_faults(problems, patterns_named(options.inputs), options.seed);
  const int64_t caught = std::ranges::count(reaches, Detection::kCaught, &FaultReach::detection);
  std::string text =
      fmt::format("{}\nThis sweep catches {} of {} known faults.\n", render(table_of(reaches)), caught, reaches.size());
  for (const FaultReach& reach : reaches)
    if (reach.detection != Detection::kCaught) text += warning_for(reach);
  return text;
}

}  // namespace fmha
