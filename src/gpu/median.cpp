#include "gpu/median.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace fmha {
namespace {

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

}  // namespace fmha
