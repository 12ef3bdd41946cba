#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/statistics.hpp"
#include "results/compare.hpp"

namespace fmha {

/// One run's time of a case, or its ratio to a peer's.
struct Measurement {
  double value;
  MedianError error;
  /// The lowest and the highest sample, where there are enough to mean something.
  std::optional<std::pair<double, double>> range;
};

Measurement measurement_of(const Timing& timing);
Measurement ratio_of(const Timing& timing, const Timing& peer);

/// Removes the runs that lie far from the others, which would widen the margin until it hid any change. Returns how
/// many.
size_t drop_disturbed_runs(std::vector<Measurement>& runs);

/// The drift of each case, from its values in the baseline's runs. Few runs say little of one case, so each estimate
/// leans on the spread of all cases, and that on kDefaultDrift.
std::vector<double> learn_drifts(std::span<const std::vector<Measurement>> cases);

struct TimeRules {
  double threshold;
  double drift;
  double z;  ///< the standard errors that a change must reach
};

/// Slower takes both a change past the threshold and one that noise and drift cannot explain.
void judge_times(CaseChange& change, std::span<const Measurement> before, const Measurement& after,
                 const TimeRules& rules);

}  // namespace fmha
