#include "results/compare.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/error.hpp"
#include "core/statistics.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

constexpr double kDefaultTimeThreshold = 0.03;

/// Either side may be null.
struct Pair {
  const Result* before;
  const Result* after;
};

/// What "auto" was asked, which stays the same when its choice of kernel changes.
std::string id_as_requested(const Result& result) {
  return result.problem && result.request.kernel == kAutoKernel
             ? result_id(*result.problem, kAutoKernel, result.request.tuning)
             : result.id;
}

std::vector<Pair> match(const Report& baseline, const Report& current) {
  std::map<std::string, const Result*> by_id;
  for (const Result& result : current.results) {
    by_id[result.id] = &result;
    by_id.emplace(id_as_requested(result), &result);
  }
  std::vector<Pair> pairs;
  std::set<const Result*> matched;
  for (const Result& before : baseline.results) {
    auto found = by_id.find(before.id);
    if (found == by_id.end()) found = by_id.find(id_as_requested(before));
    pairs.push_back({&before, found == by_id.end() ? nullptr : found->second});
    matched.insert(pairs.back().after);
  }
  for (const Result& after : current.results)
    if (!matched.contains(&after)) pairs.push_back({nullptr, &after});
  return pairs;
}

/// Empty where both passed, so that a measurement must decide.
std::optional<CaseChange> change_of_status(const Pair& pair) {
  const auto [before, after] = pair;
  const bool ran_before = before != nullptr && before->status != Status::kUnsupported;
  if (after == nullptr) return CaseChange{before->id, ran_before ? Change::kMissing : Change::kSame};

  CaseChange change{.id = after->id, .note = fmt::format("{}: {}", name_of(after->status), after->reason)};
  const bool failed_before = before != nullptr && is_failure(before->status);
  if (is_failure(after->status))
    change.change = failed_before ? Change::kStillFailing : Change::kNewlyFailing;
  else if (after->status == Status::kUnsupported)
    change.change = ran_before ? Change::kMissing : Change::kSame;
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

/// A time, or a ratio of two, with the variance of its logarithm.
struct Measurement {
  double value = 0;
  double sampling_variance = 0;
};

/// Measures the results of one report.
class Ruler {
 public:
  Ruler(const Report& report, std::string peer) : peer_(std::move(peer)) {
    for (const Result& result : report.results)
      if (result.kernel == peer_ && result.problem && result.timing)
        peers_.emplace(id_of(*result.problem), &*result.timing);
  }

  std::optional<Measurement> measure(const Result& result) const {
    if (!result.timing) return std::nullopt;
    const Measurement own{result.timing->median_us, std::pow(relative_error(*result.timing), 2)};
    if (peer_.empty()) return own;
    const auto peer = result.problem ? peers_.find(id_of(*result.problem)) : peers_.end();
    if (peer == peers_.end()) return std::nullopt;
    return Measurement{own.value / peer->second->median_us,
                       own.sampling_variance + std::pow(relative_error(*peer->second), 2)};
  }

 private:
  std::string peer_;
  std::map<std::string, const Timing*> peers_;
};

/// Slower takes both a change past the threshold and one that noise and drift cannot explain.
void judge_times(CaseChange& change, const Measurement& before, const Measurement& after, double threshold,
                 double drift, double z) {
  const double shift = std::log(after.value / before.value);
  const double sampling_variance = before.sampling_variance + after.sampling_variance;
  const double margin = z * std::sqrt(sampling_variance + 2 * drift * drift);
  const double least = std::log1p(threshold);
  if (std::abs(shift) > std::max(least, margin))
    change.change = shift > 0 ? Change::kSlower : Change::kFaster;
  else if (shift > least || z * std::sqrt(sampling_variance) > std::max(least, least - shift))
    change.change = Change::kNoisy;
  change.before = before.value;
  change.after = after.value;
  change.margin = std::expm1(margin);
}

void require_same(const Report& baseline, const Report& current, const std::string& flag) {
  const auto before = baseline.method.find(flag);
  const auto after = current.method.find(flag);
  if (before != baseline.method.end() && after != current.method.end() && before->second != after->second)
    throw InputError("the baseline ran with --{0} {1} and the new run with --{0} {2}: use one method for both", flag,
                     before->second, after->second);
}

std::vector<std::string> warnings_about(const Environment& before, const Environment& after) {
  std::vector<std::string> warnings;
  const auto note = [&](std::string_view what, std::string Environment::* version) {
    if (before.*version != after.*version && !(before.*version).empty() && !(after.*version).empty())
      warnings.push_back(fmt::format("{} went from {} to {}", what, before.*version, after.*version));
  };
  note("the driver", &Environment::driver_version);
  note("NVRTC", &Environment::nvrtc_version);
  note("cuDNN", &Environment::cudnn_version);
  return warnings;
}

void require_substance(const Gate& gate, const std::vector<Pair>& pairs, const GateOptions& options) {
  if (std::ranges::none_of(pairs, [](const Pair& pair) { return pair.before != nullptr && pair.after != nullptr; }))
    throw InputError("the two reports have no result in common: run the same config for both");
  const bool has_verdict = std::ranges::any_of(gate.cases, [](const CaseChange& change) {
    return change.before || change.change < Change::kSlower || change.change == Change::kFixed;
  });
  if (has_verdict) return;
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
  if (current.is_simulated() && !options.relative_to.empty())
    throw InputError("--relative-to needs times, and the simulator gives none");
  if (baseline.device_name() != current.device_name() && options.relative_to.empty())
    throw InputError("the baseline is from {} and the new run from {}: record a baseline on this model{}",
                     baseline.device_name(), current.device_name(),
                     current.is_simulated() ? "" : ", or run cuDNN in both and use --relative-to cudnn");
  for (const char* flag : {"cache", "duty"}) require_same(baseline, current, flag);
  // These decide the data and the schedule, and so the paths that a kernel takes.
  if (current.is_simulated())
    for (const char* flag : {"seed", "inputs", "schedule-seed"}) require_same(baseline, current, flag);
}

Gate compare(const Report& baseline, const Report& current, const GateOptions& options) {
  require_comparable(baseline, current, options);
  Gate gate{.threshold = options.threshold.value_or(current.is_simulated() ? 0 : kDefaultTimeThreshold),
            .strict = options.strict,
            .warnings = warnings_about(baseline.environment, current.environment)};
  if (!baseline.is_complete()) gate.warnings.emplace_back("the baseline is from a run that did not finish");
  if (!current.is_complete()) gate.warnings.emplace_back("the new report is from a run that did not finish");

  const std::vector<Pair> pairs = match(baseline, current);
  const Ruler old_ruler(baseline, options.relative_to);
  const Ruler new_ruler(current, options.relative_to);
  const double z = critical_z(std::ranges::count_if(pairs, [](const Pair& pair) { return !change_of_status(pair); }));
  for (const Pair& pair : pairs) {
    if (const std::optional<CaseChange> change = change_of_status(pair)) {
      gate.cases.push_back(*change);
    } else if (current.is_simulated()) {
      gate.cases.push_back(change_of_counters(*pair.before, *pair.after, gate.threshold));
    } else if (pair.after->kernel != options.relative_to) {
      CaseChange& timed = gate.cases.emplace_back(CaseChange{pair.after->id});
      const std::optional<Measurement> before = old_ruler.measure(*pair.before);
      const std::optional<Measurement> after = new_ruler.measure(*pair.after);
      if (before && after) {
        timed.measure = options.relative_to.empty() ? "us" : "x " + options.relative_to;
        judge_times(timed, *before, *after, gate.threshold, options.drift, z);
      } else {
        timed.change = Change::kNoisy;
        timed.note = fmt::format("not measured in {}", before ? "the new run" : "the baseline");
      }
    }
  }
  require_substance(gate, pairs, options);
  return gate;
}

}  // namespace fmha
