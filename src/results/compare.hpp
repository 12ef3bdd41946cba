#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "results/report.hpp"

namespace fmha {

/// Worst first.
enum class Change : uint8_t { kNewlyFailing, kStillFailing, kMissing, kSlower, kNoisy, kFaster, kFixed, kNew, kSame };

constexpr std::string_view name_of(Change change) {
  switch (change) {
    case Change::kNewlyFailing: return "newly-failing";
    case Change::kStillFailing: return "still-failing";
    case Change::kMissing: return "missing";
    case Change::kSlower: return "slower";
    case Change::kNoisy: return "too-noisy";
    case Change::kFaster: return "faster";
    case Change::kFixed: return "fixed";
    case Change::kNew: return "new";
    case Change::kSame: return "same";
  }
  return "";
}

inline constexpr double kDefaultDrift = 0.007;

struct GateOptions {
  /// The least change that counts, as a share. If absent: 3% for a time, and none for an exact counter.
  std::optional<double> threshold;
  /// The standard deviation of a median between separate runs, as a share. One run's samples cannot show it.
  /// If absent: learnt from a baseline of several runs, and else kDefaultDrift.
  std::optional<double> drift;
  std::string relative_to;     ///< a kernel whose time on the same problem divides each time
  bool by_prediction = false;  ///< on a simulator, in place of the counters
  bool strict = false;         ///< a case that is too noisy fails the gate
};

struct CaseChange {
  std::string id;
  Change change = Change::kSame;
  std::string measure;  ///< "us", "x cudnn", "predicted us" or a counter's name; empty if nothing was measured
  std::optional<double> before;
  std::optional<double> after;
  std::optional<double> margin;  ///< the change, as a share, that noise and drift could explain
  std::string note;
};

/// A report beside its baseline.
struct Gate {
  double threshold = 0;
  bool strict = false;
  std::vector<std::string> warnings;  ///< differences between the two runs that may explain a change
  std::vector<CaseChange> cases;

  int64_t count(Change change) const;
  bool fails_on(Change change) const { return change <= Change::kSlower || (strict && change == Change::kNoisy); }
};

/// Throws InputError if the devices or the methods rule out a comparison. The results may still be to come.
void require_comparable(const Report& baseline, const Report& current, const GateOptions& options);

/// The baseline is one run or several, which may be shards. Also throws InputError if no case matches, if none has
/// anything to measure, or if the baseline lacks a case because it is partial.
Gate compare(std::span<const Report> baselines, const Report& current, const GateOptions& options);

}  // namespace fmha
