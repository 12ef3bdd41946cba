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
constexpr size_t kMinSamples = 3;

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

MedianError median_error(std::vector<double> samples) {
  constexpr double kMaxOutlierRatio = 3;  // of its distance from the median, to its neighbour's
  const auto is_time = [](double us) { return std::isfinite(us) && us > 0; };
  if (samples.size() < kMinSamples || !std::ranges::all_of(samples, is_time)) return {kUnknownError, kUnknownError};
  std::ranges::sort(samples);
  const MedianEstimate estimate = estimate_median(samples);
  const auto error = [&](double end, double second_last) {
    const double distance = std::abs(std::log(end / estimate.median));
    if (samples.size() < 2 * kMinSamples) return distance / kZ95;
    return std::min(distance, kMaxOutlierRatio * std::abs(std::log(second_last / estimate.median))) / kZ95;
  };
  return {error(estimate.low, samples[1]), error(estimate.high, samples[samples.size() - 2])};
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
