#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>

#include "candidates/builtin/family.hpp"
#include "check/patterns.hpp"
#include "cli/command.hpp"
#include "cli/console.hpp"
#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "cli/races.hpp"
#include "config/json_node.hpp"
#include "core/file.hpp"
#include "core/text.hpp"
#include "report/terminal.hpp"
#include "run/lineup.hpp"

namespace fmha {
namespace {

constexpr int64_t kDefaultRounds = 3;
constexpr double kLeastSpeedup = 1.01;  // that earns an entry
/// One trades accuracy for speed, and the other is for sharing a card.
constexpr std::array kAxesLeftAlone{"run_blocks", "sms"};

/// A problem, and the planner's own choice, which is the one to beat.
struct Task {
  Search search;
  Variant baseline;
};

/// Lists on the command line say exactly what to try, unless --axes asks for more.
std::set<std::string> axes_to_search(const Arguments& arguments, const Product& product) {
  if (const Setting* axes = arguments.find("axes")) {
    std::set<std::string> names;
    for (const std::string& word : axes->words())
      require_tuning_axis(*names.insert(replace_all(plain_name(word), "-", "_")).first, *axes, {product}, {});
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
                               const Variant& baseline) {
  const std::vector<std::string> named = kernels_named(product.kernels);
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

std::vector<Task> tasks_of(const std::vector<Product>& products, const DeviceSpec& device, const Arguments& arguments) {
  std::vector<Task> tasks;
  std::set<std::string> ids;
  for (const Product& product : products) {
    for (const Problem& problem : product.problems) {
      if (!ids.insert(id_of(problem)).second) continue;
      const OrUnsupported<const Family*> chosen = choose_family(problem, {}, device);
      if (!chosen) throw InputError("no kernel runs {}: {}", id_of(problem), chosen.why().reason);
      const Variant baseline{std::string((*chosen)->name)};
      if (const std::vector<Variant> starts = starts_of(product, problem, device, baseline); !starts.empty())
        tasks.push_back({{problem, device, starts, axes_to_search(arguments, product)}, baseline});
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
void search(std::vector<Task>& tasks, int64_t rounds, Racetrack& track) {
  for (int64_t round = 0; round < rounds; ++round) {
    std::vector<Race> races;
    for (const Task& task : tasks) races.push_back({task.search.problem(), task.search.next_race()});
    track.run(races);
    for (size_t i = 0; i < tasks.size(); ++i)
      if (!races[i].variants.empty()) tasks[i].search.record(races[i].costs);
  }
}

/// The planner's choice comes first. Where nothing challenged it there is no race. The table's entry runs too, so that
/// a narrower search does not throw away what a wider one found.
std::vector<Race> finals_of(const std::vector<Task>& tasks, const TuningTable& table, const DeviceSpec& device) {
  const std::vector<TuningTable> tables{table};
  std::vector<Race> races;
  for (const Task& task : tasks) {
    Race& race = races.emplace_back(task.search.problem(), task.search.finalists());
    if (const std::optional<Variant> entry = look_up(tables, race.problem, device);
        entry && std::ranges::count(race.variants, *entry) == 0)
      race.variants.push_back(*entry);
    std::erase(race.variants, task.baseline);
    if (!race.variants.empty()) race.variants.insert(race.variants.begin(), task.baseline);
  }
  return races;
}

std::optional<TuningTable::Entry> winner_of(const Race& race) {
  if (race.variants.empty() || !race.costs.contains(race.variants.front())) return std::nullopt;
  const auto& [variant, cost] = *std::ranges::min_element(race.costs, {}, &Costs::value_type::second);
  return TuningTable::Entry{variant, race.costs.at(race.variants.front()) / cost};
}

/// Enters the winners, and prints how each problem went.
void enter_winners(const std::vector<Race>& finals, bool is_simulated, TuningTable& table) {
  Grid grid{
      .columns = {{"problem"}, {is_simulated ? "instructions" : "time (us)", true}, {"speedup", true}, {"entry"}}};
  double log_sum = 0;
  for (const Race& race : finals) {
    const std::string id = id_of(race.problem);
    const std::optional<TuningTable::Entry> winner = winner_of(race);
    const double speedup = winner ? winner->speedup : 1;
    std::vector<std::string> cells{id, "", fmt::format("{:.3f}", speedup), ""};
    if (winner) cells[1] = fmt::format("{:.6g}", race.costs.at(winner->variant));
    if (winner) table.entries.erase(id);
    if (winner && speedup >= kLeastSpeedup) {
      table.entries[id] = *winner;
      cells[3] = winner->variant.kernel + " " + describe(winner->variant.tuning);
    }
    grid.add_row(cells);
    log_sum += std::log(speedup);
  }
  print(render(grid));
  print(fmt::format("\nthe best found over the planners' choice{}: {:.3f}x (geometric mean of {})\n",
                    is_simulated ? ", in instructions" : "", std::exp(log_sum / static_cast<double>(finals.size())),
                    finals.size()));
}

void print_first_round(const std::vector<Task>& tasks) {
  for (const Task& task : tasks)
    for (const Variant& variant : task.search.next_race())
      print(result_id(task.search.problem(), variant.kernel, variant.tuning) + "\n");
}

Exit tune(const Arguments& arguments) {
  const Config config = config_of(arguments);
  const Settings flags = settings_of(arguments);
  const Settings shared = config.shared.overridden_by(flags);
  const std::vector<Settings> sources = config.products(flags);
  const std::vector<Product> products = expand(sources);
  for (const Settings& settings : sources)
    for (const auto& [name, setting] : settings.tuning()) require_tuning_axis(name, setting, products, {});
  const RunOptions thorough = run_options(shared, arguments);
  if (!thorough.timing || !thorough.load_path.empty()) throw InputError("tune takes neither --no-timing nor --load");
  const Setting* output = arguments.find("output");
  if (output != nullptr) require_output_path(*output, arguments.operands);
  const int64_t rounds = arguments.find("rounds") != nullptr ? arguments.find("rounds")->integer(1) : kDefaultRounds;

  RunOptions quick = thorough;
  quick.inputs = {std::string(name_of(Pattern::kGauss))};
  quick.screening = true;
  const SessionOptions where = session_options(shared, arguments);
  std::optional<Racetrack> track(std::in_place, quick, where);
  announce(track->session(), where);
  const DeviceSpec device = track->session().device();
  TuningTable table = table_at(arguments.text("output"), device);
  std::vector<Task> tasks = tasks_of(products, device, arguments);
  if (arguments.is_on("dry-run")) {
    print_first_round(tasks);
    return Exit::kPassed;
  }

  try {
    search(tasks, rounds, *track);
    const bool has_failed = track->has_failed();
    std::vector<Race> finals = finals_of(tasks, table, device);
    track.emplace(thorough, where).run(finals);
    table = table_at(arguments.text("output"), device);  // another search may have added to it meanwhile
    enter_winners(finals, device.simulated, table);
    if (output != nullptr) write_file_atomically(output->only(), table.json());
    return has_failed || track->has_failed() ? Exit::kFailed : Exit::kPassed;
  } catch (const Racetrack::Interrupted&) {
    note("interrupted: the table is as it was");
    return Exit::kInterrupted;
  }
}

}  // namespace

Command tune_command() {
  const std::string group = "Search";
  const Flags own{
      {"output", "FILE", "The table to write, or to add to; --tuning-table reads it", group},
      {"axes", "LIST", "Tuning axes to search along [all but run_blocks and sms; none if tunings are listed]", group},
      {"rounds", "N", fmt::format("The most races against neighbouring tunings [{}]", kDefaultRounds), group},
      {"dry-run", "", "List the first round", group},
  };
  return {.name = "tune",
          .summary = "Search for faster tunings of the built-in kernels, and write a table that 'auto' uses",
          .operands = "[CONFIG]",
          .most_operands = 1,
          .flags = own + key_flags(),
          .examples =
              "  fmha-bench tune --model llama3-8b --sk 4k --output mine.json\n"
              "  fmha-bench tune peers-decode --axes splits,stages --output mine.json",
          .run = tune};
}

}  // namespace fmha
