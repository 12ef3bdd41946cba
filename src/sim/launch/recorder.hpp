#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "sim/launch/findings.hpp"
#include "sim/machine/grid.hpp"
#include "sim/observers/tally.hpp"
#include "sim/observers/trace.hpp"
#include "sim/observers/watcher.hpp"

namespace fmha::sim {

/// What launches add up to.
struct LaunchLog {
  Outcome outcome;
  FindingList findings;  ///< as they came; `outcome` has them in order
  Tally tally;
  int64_t footprint_bytes = 0;  ///< of the buffers that each launch used
  Trace trace;
  int64_t inspected_launches = 0;
};

struct ClusterResult {
  std::vector<Hazard> fatal;  ///< a fault, a hang, or the waits of a deadlock
  std::vector<Hazard> hazards;
  Tally tally;
  std::vector<Span> spans;
  std::string printed;
  std::vector<std::unique_ptr<Observer>> watched;  ///< for each of `SimOptions::watchers`
};

/// Adds clusters' results to a log in the order of their indices, whichever ends first, up to the first that failed.
class Recorder {
 public:
  Recorder(const Grid& grid, LaunchLog& log) : grid_(grid), log_(log) {}

  /// For each cluster that starts, in order, while no other thread runs.
  void expect(uint64_t index) { pending_.emplace(index, std::nullopt); }
  /// From any thread.
  void add(uint64_t index, ClusterResult result);

  /// At the end of the launch: prints the last line, if it has no end, and puts the findings in order.
  void flush();

  bool has_failure() const { return first_failure_ != kNone; }
  /// Nothing that such a cluster does will be recorded.
  bool is_after_failure(uint64_t index) const { return index > first_failure_; }

 private:
  static constexpr uint64_t kNone = std::numeric_limits<uint64_t>::max();

  void record(uint64_t index, ClusterResult& result);
  void print(size_t bytes);

  const Grid& grid_;
  LaunchLog& log_;
  std::atomic<uint64_t> first_failure_ = kNone;
  std::mutex mutex_;
  std::map<uint64_t, std::optional<ClusterResult>> pending_;
  std::string unprinted_;  ///< the start of a line, which the next cluster may continue
};

}  // namespace fmha::sim
