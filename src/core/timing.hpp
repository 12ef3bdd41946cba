#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fmha {

enum class CacheMode : uint8_t { kCold, kWarm };
enum class Duty : uint8_t { kBurst, kSustained };

constexpr std::string_view name_of(CacheMode cache) {
  switch (cache) {
    case CacheMode::kCold: return "cold";
    case CacheMode::kWarm: return "warm";
  }
  return "";
}

constexpr std::string_view name_of(Duty duty) {
  switch (duty) {
    case Duty::kBurst: return "burst";
    case Duty::kSustained: return "sustained";
  }
  return "";
}

struct TimingOptions {
  CacheMode cache = CacheMode::kCold;
  Duty duty = Duty::kBurst;
  double precision = 0.005;  ///< stop once the median's 95% interval is within this share of it
  double max_seconds = 1;    ///< or after this long, for each candidate
};

/// The card during the samples, from NVML.
struct CardState {
  int sm_clock_mhz = 0;                       ///< the median reading, as is the power
  std::optional<int> power_w;                 ///< some cards and virtual machines do not tell
  std::vector<std::string> throttle_reasons;  ///< all that were seen

  bool operator==(const CardState&) const = default;
};

/// The time of one call on a GPU.
struct Timing {
  double median_us = 0;
  double low_us = 0;  ///< the median's 95% confidence interval
  double high_us = 0;
  bool converged = false;  ///< the interval reached the precision before the time limit
  std::vector<double> samples_us;
  CacheMode cache = CacheMode::kCold;
  Duty duty = Duty::kBurst;
  int64_t calls_per_sample = 0;
  int64_t input_sets = 0;
  bool l2_evicted = false;  ///< the L2 was filled with other data before each sample
  std::optional<CardState> card;

  bool operator==(const Timing&) const = default;
};

}  // namespace fmha
