#include "sweep/tuning/tuner.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>

#include "candidates/builtin/candidate.hpp"
#include "check/patterns.hpp"
#include "config/json_node.hpp"
#include "core/console.hpp"
#include "core/file.hpp"
#include "core/text.hpp"
#include "report/terminal.hpp"
#include "sweep/tuning/rounds.hpp"

namespace fmha {
namespace {

constexpr double kMinSpeedup = 1.01;  // that earns an entry
/// One trades accuracy for speed, and the other is for sharing a card.
constexpr std::array kAxesLeftAlone{"run_blocks", "sms"};

/// What a round's costs are.
struct Measure {
  const char* title;
  const char* qualifier;
};
constexpr Measure kTimes{"time (us)", ""};
constexpr Measure kInstructions{"instructions", ", in instructions"};
constexpr Measure kPredictions{"predicted (us)", ", in predicted time"};

/// A problem, and the planner's own choice, which is the one to beat.
struct Task {
  Search search;
  Variant baseline;
};

/// Lists on the command line say exactly what to try, unless --axes asks for more.
std::set<std::string> axes_to_search(const TuneRequest& request, const Product& product, const Registry& registry) {
  if (request.axes) {
    std::set<std::string> names;
    for (const std::string& word : request.axes->words())
      registry.require_tuning_axis(*names.insert(replace_all(plain_name(word), "-", "_")).first, *request.axes,
                                   {product});
    return names;
  }
  if (product.tunings != std::vector<Tuning>(1)) return {};
  std::set<std::string> names = family_axes();
  for (const char* name : kAxesLeftAlone) names.erase(name);
  return names;
}

/// Drops the variants that cannot run. If that is all of them, it says why.
void keep_runnable(std::vector<Variant>& variants, const Problem& problem, const DeviceSpec& device) {
  std::string reason;
  std::erase_if(variants, [&](const Variant& variant) {
    const std::optional<Unsupported> refusal = check_variant(variant, problem, device);
    if (refusal) reason = refusal->reason;
    return refusal.has_value();
  });
  if (variants.empty()) note(fmt::format("{} is left out: {}", id_of(problem), reason));
}

/// The search moves on from the first: the planner's choice under "auto", and else the kernel that was named. Empty if
/// nothing that was asked for can run.
std::vector<Variant> starts_of(const Product& product, const Problem& problem, const DeviceSpec& device,
                               const Variant& baseline, const Registry& registry) {
  const std::vector<std::string> named = registry.names_matching(product.kernels);
  if (named == std::vector{std::string(kPeerKernel)}) product.kernels.fail("only built-in kernels are tuned");
  const bool is_auto = std::ranges::count(named, kAutoKernel) > 0;
  std::vector<Variant> starts;
  for (const Family& family : families()) {
    // One that rates itself below zero is there only as a last resort, and would take long to lose.
    const bool suits = family.name == baseline.kernel || family.suitability(problem, device) >= 0;
    if ((is_auto && suits) || std::ranges::count(named, family.name) > 0)
      for (const Tuning& tuning : product.tunings) starts.push_back({std::string(family.name), tuning});
  }
  keep_runnable(starts, problem, device);
  if (!starts.empty()) starts.insert(is_auto ? starts.begin() : starts.end(), baseline);
  return starts;
}

std::vector<Task> tasks_of(const TuneRequest& request, const DeviceSpec& device) {
  const Registry registry;
  std::vector<Task> tasks;
  std::set<std::string> ids;
  for (const Product& product : request.products) {
    for (const Problem& problem : product.problems) {
      if (!ids.insert(id_of(problem)).second) continue;
      const OrUnsupported<const Family*> chosen = choose_family(problem, {}, device);
      if (!chosen) throw InputError("no kernel runs {}: {}", id_of(problem), chosen.why().reason);
      const Variant baseline{std::string((*chosen)->name)};
      if (const std::vector<Variant> starts = starts_of(product, problem, device, baseline, registry); !starts.empty())
        tasks.push_back({{problem, device, starts, axes_to_search(request, product, registry)}, baseline});
    }
  }
  if (tasks.empty()) throw InputError("there is nothing to tune: choose another kernel, tuning or problem");
  return tasks;
}

/// One that is already there is added to.
TuningTable table_at(const std::string& path, const DeviceSpec& device) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return {.device = device};
  TuningTable table = TuningTable::parse(read_file(path, kMaxConfigBytes), path);
  if (table.device.name != device.name)
    throw InputError("{} is for {}, not {}: choose another --output", path, table.device.name, device.name);
  return table;
}

/// All problems go round by round together, so that each round compiles on all cores.
void search(std::vector<Task>& tasks, int64_t count, RoundRunner& runner) {
  for (int64_t done = 0; done < count; ++done) {
    std::vector<Round> rounds;
    for (const Task& task : tasks) rounds.push_back({task.search.problem(), task.search.next_round()});
    runner.run(rounds);
    for (size_t i = 0; i < tasks.size(); ++i)
      if (!rounds[i].variants.empty()) tasks[i].search.record(rounds[i].costs);
  }
}

/// The planner's choice comes first. Where nothing challenged it there is no round. The table's entry runs too, so that
/// a narrower search does not throw away what a wider one found.
std::vector<Round> finals_of(const std::vector<Task>& tasks, const TuningTable& table, const DeviceSpec& device) {
  const std::vector<TuningTable> tables{table};
  std::vector<Round> rounds;
  for (const Task& task : tasks) {
    Round& round = rounds.emplace_back(task.search.problem(), task.search.finalists());
    if (const std::optional<Variant> entry = look_up(tables, round.problem, device);
        entry && std::ranges::count(round.variants, *entry) == 0)
      round.variants.push_back(*entry);
    std::erase(round.variants, task.baseline);
    if (!round.variants.empty()) round.variants.insert(round.variants.begin(), task.baseline);
  }
  return rounds;
}

std::optional<TuningTable::Entry> winner_of(const Round& round) {
  if (round.variants.empty() || !round.costs.contains(round.variants.front())) return std::nullopt;
  const auto& [variant, cost] = *std::ranges::min_element(round.costs, {}, &Costs::value_type::second);
  return TuningTable::Entry{variant, round.costs.at(round.variants.front()) / cost};
}

/// Enters the winners, and prints how each problem went.
void enter_winners(const std::vector<Round>& finals, const Measure& measure, TuningTable& table) {
  Grid grid{.columns = {{"problem"}, {measure.title, true}, {"speedup", true}, {"entry"}}};
  double log_sum = 0;
  for (const Round& round : finals) {
    const std::string id = id_of(round.problem);
    const std::optional<TuningTable::Entry> winner = winner_of(round);
    const double speedup = winner ? winner->speedup : 1;
    std::vector<std::string> cells{id, "", fmt::format("{:.3f}", speedup), ""};
    if (winner) cells[1] = fmt::format("{:.6g}", round.costs.at(winner->variant));
    if (winner) table.entries.erase(id);
    if (winner && speedup >= kMinSpeedup) {
      table.entries[id] = *winner;
      cells[3] = winner->variant.kernel + " " + describe(winner->variant.tuning);
    }
    grid.add_row(cells);
    log_sum += std::log(speedup);
  }
  print(render(grid));
  print(fmt::format("\nthe best found over the planners' choice{}: {:.3f}x (geometric mean of {})\n", measure.qualifier,
                    std::exp(log_sum / static_cast<double>(finals.size())), finals.size()));
}

void print_first_round(const std::vector<Task>& tasks) {
  for (const Task& task : tasks)
    for (const Variant& variant : task.search.next_round())
      print(result_id(task.search.problem(), variant.kernel, variant.tuning) + "\n");
}

}  // namespace

TuneOutcome tune(const TuneRequest& request) {
  RunOptions quick = request.run;
  quick.inputs = {std::string(name_of(Pattern::kGauss))};
  quick.screening = true;
  quick.predicts_only = request.by_prediction;
  std::optional<RoundRunner> runner(std::in_place, quick, request.session, request.by_prediction);
  runner->session().announce();
  const DeviceSpec device = runner->session().device();
  TuningTable table = table_at(request.table_path, device);
  std::vector<Task> tasks = tasks_of(request, device);
  if (request.is_dry_run) {
    print_first_round(tasks);
    return TuneOutcome::kDone;
  }

  try {
    search(tasks, request.rounds, *runner);
    const bool has_failed = runner->has_failed();
    std::vector<Round> finals = finals_of(tasks, table, device);
    runner.emplace(request.run, request.session, request.by_prediction).run(finals);
    table = table_at(request.table_path, device);  // another search may have added to it meanwhile
    enter_winners(finals,
                  request.by_prediction                 ? kPredictions
                  : device.capabilities().measures_time ? kTimes
                                                        : kInstructions,
                  table);
    if (request.run.predicts_only) note("--predict-only has checked none of these tunings: run each once without it");
    if (!request.table_path.empty()) write_file_atomically(request.table_path, table.json());
    return has_failed || runner->has_failed() ? TuneOutcome::kSomeFailed : TuneOutcome::kDone;
  } catch (const RoundRunner::Interrupted&) {
    note("interrupted: the table is as it was");
    return TuneOutcome::kInterrupted;
  }
}

}  // namespace fmha
