#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "device/device.hpp"
#include "results/record.hpp"

namespace fmha {

inline constexpr int kReportSchema = 1;
inline constexpr int64_t kMaxShards = 100'000;

std::string tool_version();

struct Tool {
  std::string name = "fmha-bench";
  std::string version = tool_version();
};

/// Where a run took place. A version is empty if that library took no part.
struct Environment {
  std::vector<DeviceSpec> devices;
  std::string driver_version;
  std::string cuda_version;
  std::string nvrtc_version;
  std::string cudnn_version;
  std::string cpu;
  int cores = 0;
  std::string os;
  std::string started_at;  ///< ISO 8601, UTC
};

/// What the machine has, as a worker found it.
struct Survey {
  Environment environment;  ///< with every GPU
  std::string why_no_gpu;
  std::string why_no_cudnn;
};

/// The part of a sweep that a report holds.
struct Coverage {
  std::string sweep;    ///< a digest of the whole sweep's ids, the same in each shard
  int64_t total = 0;    ///< results in the whole sweep
  int64_t planned = 0;  ///< of those, the ones that this report set out to hold
  int64_t shard = 1;
  int64_t shards = 1;
};

/// The flags that decide how results are checked and timed, by name: "seed", "cache", ...
using Method = std::map<std::string, std::string>;

/// "with --seed 3", or "without --seed".
std::string describe_flag(const Method& method, const std::string& flag);

bool is_timed_on_file(const Method& method);

struct Report {
  Tool tool;
  Environment environment;
  Method method;
  Coverage coverage;
  std::vector<Result> results;

  bool is_complete() const { return std::ssize(results) >= coverage.planned; }
  bool is_simulated() const { return !environment.devices.empty() && environment.devices.front().simulated; }
  /// Such as "NVIDIA H100 80GB HBM3". All devices of a report are of one model.
  std::string device_name() const { return environment.devices.empty() ? "" : environment.devices.front().name; }
};

/// A stable name, safe in a file name. It holds the tuning that was asked for, never an automatic choice.
std::string result_id(const Problem& problem, std::string_view kernel, const Tuning& requested);

/// Such as "stages=3 tile_m=128".
std::string describe(const Tuning& tuning);

/// The kernel and the tuning that was asked of it.
std::string variant_name(const Result& result);

/// These are absent for a result with no time.
std::optional<double> tflops_of(const Result& result);
std::optional<double> gbps_of(const Result& result);

/// For each result, the time of `peer` on the same problem over its own: above 1 is faster than the peer.
std::vector<std::optional<double>> speedups_over(std::string_view peer, const std::vector<Result>& results);

/// A result beside the fastest one of another kernel on the same problem.
struct Rival {
  std::string kernel;
  double speedup;  ///< of the result, over that one
};

std::vector<std::optional<Rival>> rivals_of(const std::vector<Result>& results);

struct MeanSpeedup {
  std::string variant;
  double geometric_mean = 0;
  double lowest = 0;
  int64_t problems = 0;
};

struct Summary {
  std::map<Status, int64_t> counts;
  std::vector<MeanSpeedup> speedups;  ///< over the peer, best first: for each variant, and for "auto" as a whole
  /// The same over each problem's fastest other kernel. Empty where that is always the peer.
  std::vector<MeanSpeedup> speedups_over_fastest;

  int64_t count(Status status) const { return counts.contains(status) ? counts.at(status) : 0; }
  int64_t failures() const;
};

Summary summarize(const std::vector<Result>& results);

}  // namespace fmha
