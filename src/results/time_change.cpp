#include "results/time_change.hpp"

#include <algorithm>
#include <cmath>

namespace fmha {
namespace {

double mean_log(std::span<const Measurement> runs) {
  double sum = 0;
  for (const Measurement& run : runs) sum += std::log(run.value);
  return sum / static_cast<double>(runs.size());
}

double squared_deviations(std::span<const Measurement> runs) {
  const double mean = runs.empty() ? 0 : mean_log(runs);
  double sum = 0;
  for (const Measurement& run : runs) sum += std::pow(std::log(run.value) - mean, 2);
  return sum;
}

}  // namespace

Measurement measurement_of(const Timing& timing) {
  constexpr size_t kMinSamplesInRange = 5;  // two such series of one distribution stay apart once in 126 times
  Measurement measurement{timing.median_us, median_error(timing.samples_us)};
  const auto is_finite = [](double us) { return std::isfinite(us); };
  if (timing.samples_us.size() >= kMinSamplesInRange && std::ranges::all_of(timing.samples_us, is_finite))
    measurement.range = {std::ranges::min(timing.samples_us), std::ranges::max(timing.samples_us)};
  return measurement;
}

Measurement ratio_of(const Timing& timing, const Timing& peer) {
  const Measurement own = measurement_of(timing), other = measurement_of(peer);
  Measurement ratio{own.value / other.value,
                    {std::hypot(own.error.below, other.error.above), std::hypot(own.error.above, other.error.below)}};
  if (own.range && other.range)
    ratio.range = {own.range->first / other.range->second, own.range->second / other.range->first};
  return ratio;
}

size_t drop_disturbed_runs(std::vector<Measurement>& runs) {
  constexpr double kDeviations = 6, kDeviationsPerMad = 1.48;
  if (runs.size() < 3) return 0;
  std::vector<double> values(runs.size());
  std::ranges::transform(runs, values.begin(), [](const Measurement& run) { return std::log(run.value); });
  const double middle = estimate_median(values).median;
  for (double& value : values) value = std::abs(value - middle);
  const double limit = kDeviations * std::max(kDeviationsPerMad * estimate_median(values).median, kDefaultDrift);
  return std::erase_if(runs, [&](const Measurement& run) { return std::abs(std::log(run.value) - middle) > limit; });
}

std::vector<double> learn_drifts(std::span<const std::vector<Measurement>> cases) {
  constexpr double kPriorRuns = 4;  // what the wider estimate weighs, in degrees of freedom
  const auto blend = [](double squares, double freedom, double prior_variance) {
    return (squares + kPriorRuns * prior_variance) / (freedom + kPriorRuns);
  };
  const auto freedom_of = [](const std::vector<Measurement>& runs) {
    return std::max(static_cast<double>(runs.size()) - 1, 0.0);
  };
  // One wild case must not make the gate blind to all the others.
  constexpr double kMaxSharedVariance = 4 * kDefaultDrift * kDefaultDrift;
  double squares = 0, freedom = 0;
  for (const std::vector<Measurement>& runs : cases) {
    squares += std::min(squared_deviations(runs), freedom_of(runs) * kMaxSharedVariance);
    freedom += freedom_of(runs);
  }
  const double shared = blend(squares, freedom, kDefaultDrift * kDefaultDrift);
  std::vector<double> drifts;
  for (const std::vector<Measurement>& runs : cases)
    drifts.push_back(runs.size() < 2 ? kDefaultDrift
                                     : std::sqrt(blend(squared_deviations(runs), freedom_of(runs), shared)));
  return drifts;
}

void judge_times(CaseChange& change, std::span<const Measurement> before, const Measurement& after,
                 const TimeRules& rules) {
  constexpr double kBlindMargins = 4;  // runs that disagree this much cannot vouch for anything
  const auto runs = static_cast<double>(before.size());
  const double shift = std::log(after.value) - mean_log(before);
  // Only the sides that face each other can explain a change.
  const auto sampling_variance = [&](double MedianError::* of_before, double MedianError::* of_after) {
    double variance = std::pow(after.error.*of_after, 2);
    for (const Measurement& run : before) variance += std::pow(run.error.*of_before / runs, 2);
    return variance;
  };
  const double if_slower = sampling_variance(&MedianError::above, &MedianError::below);
  const double if_faster = sampling_variance(&MedianError::below, &MedianError::above);
  const bool stands_apart = after.range && std::ranges::all_of(before, [&](const Measurement& run) {
                              return run.range && (shift > 0 ? after.range->first > run.range->second
                                                             : after.range->second < run.range->first);
                            });
  const double sampling = stands_apart ? 0 : shift > 0 ? if_slower : if_faster;
  const double margin = rules.z * std::sqrt(sampling + (1 + 1 / runs) * rules.drift * rules.drift);
  const double least = std::log1p(rules.threshold);
  if (std::abs(shift) > std::max(least, margin))
    change.change = shift > 0 ? Change::kSlower : Change::kFaster;
  else if (shift > least || rules.z * std::sqrt(if_faster) > std::max(least, least - shift) ||
           (before.size() > 1 && margin > kBlindMargins * std::max(least, rules.z * kDefaultDrift)))
    change.change = Change::kNoisy;
  change.before = before.size() == 1 ? before.front().value : std::exp(mean_log(before));
  change.after = after.value;
  change.margin = std::expm1(margin);
}

}  // namespace fmha
