#include "results/compare.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"
#include "results/time_change.hpp"

namespace fmha {
namespace {

constexpr double kDefaultTimeThreshold = 0.03;

/// A result, and the report that holds it.
struct Run {
  const Result* result;
  const Report* report;
};

/// One case on both sides. Either may lack it.
struct Pair {
  std::vector<Run> earlier;
  const Result* after = nullptr;

  /// The latest run that passed, or else the latest.
  const Run* before() const {
    for (const Run& run : std::views::reverse(earlier))
      if (run.result->status == Status::kPass) return &run;
    return earlier.empty() ? nullptr : &earlier.back();
  }
};

/// What "auto" was asked, which stays the same when its choice of kernel changes.
std::string id_as_requested(const Result& result) {
  return result.problem && result.request.kernel == kAutoKernel
             ? result_id(*result.problem, kAutoKernel, result.request.tuning)
             : result.id;
}

std::vector<Pair> match(std::span<const Report> baselines, const Report& current) {
  std::map<std::string, const Result*> by_id;
  for (const Result& result : current.results) {
    by_id[result.id] = &result;
    by_id.emplace(id_as_requested(result), &result);
  }
  std::vector<Pair> pairs;
  std::map<std::string, size_t> places;
  for (const Report& baseline : baselines)
    for (const Result& before : baseline.results) {
      auto found = by_id.find(before.id);
      if (found == by_id.end()) found = by_id.find(id_as_requested(before));
      const Result* after = found == by_id.end() ? nullptr : found->second;
      const auto [place, is_new] = places.emplace(after != nullptr ? after->id : before.id, pairs.size());
      std::vector<Run>& earlier = (is_new ? pairs.emplace_back(Pair{.after = after}) : pairs[place->second]).earlier;
      // When auto moves to a kernel that also ran by name, two results of one baseline match: they are not two runs.
      if (earlier.empty() || earlier.back().report != &baseline)
        earlier.push_back({&before, &baseline});
      else if (after != nullptr && before.id == after->id)
        earlier.back().result = &before;
    }
  for (const Result& after : current.results)
    if (!places.contains(after.id)) pairs.push_back({.after = &after});
  return pairs;
}

/// Empty where both passed, so that a measurement must decide.
std::optional<CaseChange> change_of_status(const Pair& pair) {
  const Result* before = pair.earlier.empty() ? nullptr : pair.before()->result;
  const Result* after = pair.after;
  const bool ran_before = before != nullptr && before->status != Status::kUnsupported;
  if (after == nullptr) return CaseChange{before->id, ran_before ? Change::kMissing : Change::kSame};

  CaseChange change{.id = after->id, .note = fmt::format("{}: {}", name_of(after->status), after->reason)};
  const bool failed_before = before != nullptr && is_failure(before->status);
  if (is_failure(after->status))
    change.change = failed_before ? Change::kStillFailing : Change::kNewlyFailing;
  else if (after->status == Status::kUnsupported)
    change.change = ran_before ? Change::kMissing : Change::kSame;
  else if (after->status == Status::kUnchecked && ran_before && before->status != Status::kUnchecked)
    change.change = Change::kMissing;
  else if (!ran_before || failed_before)
    change = {after->id, failed_before ? Change::kFixed : Change::kNew};
  else
    return std::nullopt;
  return change;
}

/// Every counter but a model's estimate is a cost. The one that grew most decides, or else the one that fell most.
CaseChange change_of_counters(const Result& before, const Result& after, double threshold) {
  CaseChange change{after.id};
  double worst = 1;
  std::vector<std::string> notes;
  for (const auto& [name, old_count] : before.counters) {
    const auto found = after.counters.find(name);
    if (found == after.counters.end() || name.starts_with("model_")) continue;
    const auto old_value = static_cast<double>(old_count);
    const auto new_value = static_cast<double>(found->second);
    const double ratio = old_count == found->second ? 1 : new_value / old_value;
    if (ratio != 1) notes.push_back(fmt::format("{} {} -> {}", name, old_count, found->second));
    const bool is_stand_in = worst == 1 && (change.measure.empty() || name == "instructions");
    if (is_stand_in || (ratio > 1 ? ratio > worst : worst <= 1 && ratio < worst)) {
      worst = ratio;
      change = {.id = after.id, .measure = name, .before = old_value, .after = new_value};
    }
  }
  if (worst > 1 + threshold) change.change = Change::kSlower;
  if (worst < 1 / (1 + threshold)) change.change = Change::kFaster;
  change.note = join(notes, ", ");
  return change;
}

CaseChange change_of_prediction(const Result& before, const Result& after, double threshold) {
  if (!before.prediction || !after.prediction)
    return {.id = after.id,
            .change = before.prediction ? Change::kMissing : Change::kNew,
            .note = fmt::format("no prediction in {}", before.prediction ? "the new run" : "the baseline")};
  const auto method = [](const Prediction& one) {
    return fmt::format("{}, {} cache, {} duty", one.model, name_of(one.cache), name_of(one.duty));
  };
  if (method(*before.prediction) != method(*after.prediction))
    throw InputError("the baseline was predicted with {} and the new run with {}: record the baseline again",
                     method(*before.prediction), method(*after.prediction));
  const double ratio = after.prediction->time_us / before.prediction->time_us;
  return {.id = after.id,
          .change = ratio > 1 + threshold         ? Change::kSlower
                    : ratio < 1 / (1 + threshold) ? Change::kFaster
                                                  : Change::kSame,
          .measure = "predicted us",
          .before = before.prediction->time_us,
          .after = after.prediction->time_us};
}

/// Whether the kernel's source came with the program, so that a new version of that may change its counters.
bool is_built_in(const Result& result, const Report& report) {
  return result.problem && !report.method.contains("kernel-dir") &&
         (result.request.kernel == kAutoKernel || result.request.kernel == result.kernel);
}

/// What a new version of the program did to the counters is no regression of the user's.
CaseChange change_of_counters(const Run& before, const Result& after, const Report& current, double threshold) {
  constexpr double kScheduleShare = 0.01;  // how far another order of warps can move a count, through their spin loops
  if (before.report->tool.version == current.tool.version) return change_of_counters(*before.result, after, threshold);
  const bool is_ours = is_built_in(*before.result, *before.report) && is_built_in(after, current);
  CaseChange change = change_of_counters(*before.result, after, threshold);
  Result rescheduled = after;
  if (before.result->counters.contains("instructions") && after.counters.contains("instructions")) {
    const int64_t old_count = before.result->counters.at("instructions");
    int64_t& count = rescheduled.counters["instructions"];
    if (static_cast<double>(count) <= static_cast<double>(old_count) * (1 + kScheduleShare))
      count = std::min(count, old_count);
  }
  if (change.change == Change::kSlower &&
      (is_ours || change_of_counters(*before.result, rescheduled, threshold).change != Change::kSlower)) {
    change.change = Change::kSame;
    change.note =
        fmt::format("fmha-bench {} -> {}: {}", before.report->tool.version, current.tool.version, change.note);
  }
  return change;
}

/// Measures the results of any report.
class Ruler {
 public:
  explicit Ruler(std::string peer) : peer_(std::move(peer)) {}

  void add(const Report& report) {
    for (const Result& result : report.results)
      if (result.kernel == peer_ && result.problem && result.timing)
        peers_.emplace(std::pair(&report, id_of(*result.problem)), &*result.timing);
  }

  std::optional<Measurement> measure(const Run& run) const {
    const Result& result = *run.result;
    if (!result.timing) return std::nullopt;
    if (peer_.empty()) return measurement_of(*result.timing);
    const auto peer = result.problem ? peers_.find({run.report, id_of(*result.problem)}) : peers_.end();
    return peer == peers_.end() ? std::nullopt : std::optional(ratio_of(*result.timing, *peer->second));
  }

 private:
  std::string peer_;
  std::map<std::pair<const Report*, std::string>, const Timing*> peers_;
};

/// The kernel of exactly this name, or else one that differs from it only in case.
std::string peer_named(const std::string& name, const Report& report) {
  if (std::ranges::count(report.results, name, &Result::kernel) > 0) return name;
  for (const Result& result : report.results)
    if (to_lower(result.kernel) == to_lower(name)) return result.kernel;
  return name;
}

void require_same(const Report& baseline, const Report& current, const std::string& flag) {
  const auto before = baseline.method.find(flag);
  const auto after = current.method.find(flag);
  if (before != baseline.method.end() && after != current.method.end() && before->second != after->second)
    throw InputError("the baseline ran with --{0} {1} and the new run with --{0} {2}: use one method for both", flag,
                     before->second, after->second);
}

std::vector<std::string> warnings_about(const Report& before, const Report& after) {
  std::vector<std::string> warnings;
  const auto note = [&](std::string_view what, const std::string& old_version, const std::string& new_version) {
    if (old_version != new_version && !old_version.empty() && !new_version.empty())
      warnings.push_back(fmt::format("{} went from {} to {}", what, old_version, new_version));
  };
  note("fmha-bench", before.tool.version, after.tool.version);
  note("the driver", before.environment.driver_version, after.environment.driver_version);
  note("NVRTC", before.environment.nvrtc_version, after.environment.nvrtc_version);
  note("cuDNN", before.environment.cudnn_version, after.environment.cudnn_version);
  // A laxer check lets a kernel pass that the baseline's would have failed.
  for (const char* flag :
       {"inputs", "load", "min-cosine", "declare", "hazards", "allow", "schedules", "step-limit", "time-on"})
    if (describe_flag(before.method, flag) != describe_flag(after.method, flag))
      warnings.push_back(fmt::format("the baseline was checked {}, and the new run {}",
                                     describe_flag(before.method, flag), describe_flag(after.method, flag)));
  if (!before.is_complete()) warnings.emplace_back("the baseline is from a run that did not finish");
  return warnings;
}

/// A case that the baseline lacks counts as new, and so passes. That is right only if the baseline is whole.
void require_whole(std::span<const Report> baselines, const std::vector<Pair>& pairs) {
  std::map<std::string, std::set<std::string>> ids_of_sweep;
  for (const Report& baseline : baselines)
    for (const Result& result : baseline.results) ids_of_sweep[baseline.coverage.sweep].insert(result.id);
  const auto unmatched = std::ranges::find_if(pairs, [](const Pair& pair) { return pair.earlier.empty(); });
  if (unmatched == pairs.end()) return;
  for (const Report& baseline : baselines)
    if (const int64_t held = std::ssize(ids_of_sweep[baseline.coverage.sweep]); held < baseline.coverage.total)
      throw InputError("the baseline has only {} of its sweep's {} results, and none for {}: {}", held,
                       baseline.coverage.total, unmatched->after->id,
                       baseline.is_complete() ? "give all its shards" : "finish it with --resume");
}

void require_substance(const Gate& gate, const std::vector<Pair>& pairs, const GateOptions& options) {
  if (std::ranges::none_of(pairs, [](const Pair& pair) { return !pair.earlier.empty() && pair.after != nullptr; }))
    throw InputError("the two reports have no result in common: run the same config for both");
  const bool has_verdict = std::ranges::any_of(gate.cases, [](const CaseChange& change) {
    return change.before || change.change < Change::kSlower || change.change == Change::kFixed;
  });
  if (has_verdict) return;
  if (options.by_prediction)
    throw InputError("no result has a prediction in both reports: record both without --no-timing");
  if (options.relative_to.empty())
    throw InputError("no result has a time or counters in both reports, so there is nothing to compare");
  throw InputError("--relative-to {0}: no problem has a time for {0} and for another kernel in both reports",
                   options.relative_to);
}

}  // namespace

int64_t Gate::count(Change change) const { return std::ranges::count(cases, change, &CaseChange::change); }

void require_comparable(const Report& baseline, const Report& current, const GateOptions& options) {
  if (baseline.is_simulated() != current.is_simulated())
    throw InputError(
        "the baseline is from {} and the new run from {}: a simulator's counts cannot be compared with a GPU's times",
        baseline.device_name(), current.device_name());
  if (options.by_prediction && !current.is_simulated())
    throw InputError("--by prediction is for the simulator; a GPU's runs are compared by their measured times");
  if (!options.by_prediction && baseline.method.contains("predict-only"))
    throw InputError("a baseline from --predict-only has no counters to compare: add --by prediction");
  if (current.is_simulated() && !options.relative_to.empty())
    throw InputError("--relative-to needs times, and the simulator gives none");
  if (baseline.device_name() != current.device_name() && options.relative_to.empty())
    throw InputError("the baseline is from {} and the new run from {}: record a baseline on this model{}",
                     baseline.device_name(), current.device_name(),
                     current.is_simulated() ? "" : ", or run cuDNN in both and use --relative-to cudnn");
  for (const char* flag : {"cache", "duty"}) require_same(baseline, current, flag);
  if (is_timed_on_file(baseline.method) != is_timed_on_file(current.method))
    throw InputError("the baseline was timed {} and the new run {}: use one method for both",
                     describe_flag(baseline.method, "time-on"), describe_flag(current.method, "time-on"));
  // These decide the data and the schedule, and so the paths that a kernel takes.
  if (current.is_simulated())
    for (const char* flag : {"seed", "inputs", "schedule-seed"}) require_same(baseline, current, flag);
}

Gate compare(std::span<const Report> baselines, const Report& current, const GateOptions& options) {
  Gate gate{.threshold = options.threshold.value_or(
                current.is_simulated() && !options.by_prediction ? 0 : kDefaultTimeThreshold),
            .strict = options.strict};
  const std::string peer = options.relative_to.empty() ? "" : peer_named(options.relative_to, current);
  Ruler ruler(peer);
  ruler.add(current);
  for (const Report& baseline : baselines) {
    require_comparable(baseline, current, options);
    ruler.add(baseline);
    for (const std::string& warning : warnings_about(baseline, current))
      if (std::ranges::count(gate.warnings, warning) == 0) gate.warnings.push_back(warning);
  }
  if (!current.is_complete()) gate.warnings.emplace_back("the new report is from a run that did not finish");

  const std::vector<Pair> pairs = match(baselines, current);
  require_whole(baselines, pairs);
  std::vector<std::vector<Measurement>> earlier(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i)
    for (const Run& run : pairs[i].earlier)
      if (const auto measured = run.result->kernel == peer ? std::nullopt : ruler.measure(run))
        earlier[i].push_back(*measured);
  for (size_t i = 0; i < pairs.size(); ++i)
    if (const size_t dropped = drop_disturbed_runs(earlier[i]))
      gate.warnings.push_back(fmt::format("{}: {} of the baseline's runs lie far from the others, and are left out",
                                          pairs[i].before()->result->id, dropped));
  const std::vector<double> drifts = learn_drifts(earlier);
  const double z = critical_z(std::ranges::count_if(pairs, [](const Pair& pair) { return !change_of_status(pair); }));

  for (size_t i = 0; i < pairs.size(); ++i) {
    const Pair& pair = pairs[i];
    if (const std::optional<CaseChange> change = change_of_status(pair)) {
      gate.cases.push_back(*change);
    } else if (options.by_prediction) {
      gate.cases.push_back(change_of_prediction(*pair.before()->result, *pair.after, gate.threshold));
    } else if (current.is_simulated()) {
      gate.cases.push_back(change_of_counters(*pair.before(), *pair.after, current, gate.threshold));
    } else if (pair.after->kernel != peer) {
      CaseChange& timed = gate.cases.emplace_back(CaseChange{pair.after->id});
      const std::optional<Measurement> after = ruler.measure({pair.after, &current});
      if (!earlier[i].empty() && after) {
        timed.measure = peer.empty() ? "us" : "x " + peer;
        judge_times(timed, earlier[i], *after, {gate.threshold, options.drift.value_or(drifts[i]), z});
      } else {
        timed.change = Change::kNoisy;
        timed.note = fmt::format("not measured in {}", earlier[i].empty() ? "the baseline" : "the new run");
      }
    }
  }
  require_substance(gate, pairs, options);
  return gate;
}

}  // namespace fmha
