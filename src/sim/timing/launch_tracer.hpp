#pragma once

#include <memory>
#include <unordered_set>

#include "sim/observers/watcher.hpp"
#include "sim/timing/cluster_tracer.hpp"

namespace fmha::sim {

/// See `SharedTrace::work`. A recording of more would take gigabytes.
inline constexpr int64_t kMaxTracedWork = 200'000'000;

/// Makes the timing model's recording of one launch.
class LaunchTracer final : public Watcher {
 public:
  /// Past `max_work` it records nothing more.
  LaunchTracer(TimedCode& code, const prediction::Placement& placement, int64_t max_work, UndoLog* undo = nullptr)
      : code_(code), recording_{.placement = placement}, shared_{.max_work = max_work, .undo = undo} {}

  std::unique_ptr<Observer> observe(const Grid& grid, uint64_t cluster_index) override;
  void collect(const Grid& grid, uint64_t cluster_index, std::unique_ptr<Observer> observer) override;

  int64_t work() const { return shared_.work; }
  bool is_over_budget() const { return shared_.work > shared_.max_work; }
  bool waits_for_others() const { return shared_.waits_for_others; }
  prediction::Recording take_recording(const Grid& grid);

  /// Of the first GPC's clusters, also of one that was cut short. It may start from another tracer's.
  FirstReads first_reads;

 private:
  void note_neighbour(const ClusterTracer& tracer);
  std::vector<uint16_t> merge_buffers(const ClusterTracer& tracer);
  void count_distinct(uint64_t address, int64_t bytes);

  TimedCode& code_;
  prediction::Recording recording_;
  SharedTrace shared_;
  std::map<uint64_t, uint16_t> buffer_at_;
  SectorSet touched_;
  std::unordered_set<uint64_t> boxes_;
  std::map<uint32_t, prediction::BankUse> banks_;
};

}  // namespace fmha::sim
