#include "core/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace fmha {
namespace {

constexpr double kFalseAlarmRate = 0.01;
constexpr double kZ95 = 1.96;
/// Assumed of a median that rests on too few samples to tell.
constexpr double kUnknownError = 0.05;
constexpr size_t kFewestSamples = 3;

double upper_tail(double z) { return std::erfc(z / std::numbers::sqrt2) / 2; }

/// The most samples that can be cut from each end while the rest still hold the median with 95% confidence.
/// The count of samples below the true median is binomial.
size_t samples_to_trim(size_t count) {
  constexpr double kTail = 0.025;
  const auto n = static_cast<double>(count);
  double log_probability = -n * std::numbers::ln2;
  double tail = std::exp(log_probability);
  for (size_t trimmed = 0;; ++trimmed) {
    const auto k = static_cast<double>(trimmed);
    log_probability += std::log((n - k) / (k + 1));
    tail += std::exp(log_probability);
    if (tail > kTail) return trimmed;
  }
}

}  // namespace

MedianEstimate estimate_median(std::vector<double> samples) {
  std::ranges::sort(samples);
  const size_t count = samples.size();
  const size_t trimmed = samples_to_trim(count);
  return {.median = (samples[(count - 1) / 2] + samples[count / 2]) / 2,
          .low = samples[trimmed],
          .high = samples[count - 1 - trimmed]};
}

double relative_error(const Timing& timing) {
  if (timing.samples_us.size() < kFewestSamples) return kUnknownError;
  // The order statistics that bracket the median 95% of the time, whatever the distribution.
  std::vector<double> sorted = timing.samples_us;
  if (!std::ranges::all_of(sorted, [](double us) { return std::isfinite(us); })) return kUnknownError;
  std::ranges::sort(sorted);
  const auto count = static_cast<double>(sorted.size());
  const auto below = static_cast<size_t>(std::max(0.0, (count - kZ95 * std::sqrt(count)) / 2 - 0.5));
  return (sorted[sorted.size() - 1 - below] - sorted[below]) / (2 * kZ95) / timing.median_us;
}

double critical_z(int64_t cases) {
  const double tail = kFalseAlarmRate / static_cast<double>(std::max<int64_t>(cases, 1));  // Bonferroni
  double low = 0;
  double high = 10;
  while (high - low > 1e-6) {
    const double middle = (low + high) / 2;
    (upper_tail(middle) > tail ? low : high) = middle;
  }
  return high;
}

}  // namespace fmha
