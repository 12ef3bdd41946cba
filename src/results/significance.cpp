#include "results/significance.hpp"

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

}  // namespace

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
