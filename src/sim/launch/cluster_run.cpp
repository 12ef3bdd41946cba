#include "sim/launch/cluster_run.hpp"

#include "core/math.hpp"

namespace fmha::sim {

int64_t cluster_bytes(const Grid& grid) {
  constexpr uint64_t kSlotBytes = 160;          // a word for each lane, and their shadow
  constexpr uint64_t kBytesPerSharedByte = 17;  // with the records of who read and wrote it
  constexpr uint64_t kTensorMemoryBytes = 352 << 10;
  const Program& program = grid.program;
  const uint64_t warp_bytes = program.slots * kSlotBytes + uint64_t{program.local_bytes} * kWarpSize;
  const uint64_t cta_bytes = ceil_div(volume(grid.shape.block), kWarpSize) * warp_bytes +
                             (uint64_t{program.dynamic_shared_offset} + grid.shape.shared_bytes) * kBytesPerSharedByte +
                             (grid.device.architecture().has_tensor_memory ? kTensorMemoryBytes : 0);
  return static_cast<int64_t>(volume(grid.shape.cluster) * cta_bytes);
}

ClusterRun::ClusterRun(const Grid& grid, uint64_t index, ClusterQueue& queue, GlobalFlags& flags, ArenaPool& pool)
    : lease_(pool),
      arena_(lease_.memory.as().data(), lease_.memory.as().size()),
      cluster_(grid, index, queue, flags, observers_for(grid, index), &arena_) {}

std::vector<Observer*> ClusterRun::observers_for(const Grid& grid, uint64_t index) {
  std::vector<Observer*> observers{&counters_};
  if (!grid.options.trace_path.empty()) observers.push_back(&trace_);
  for (Watcher* watcher : grid.options.watchers)
    if (Observer* observer = watched_.emplace_back(watcher->observe(grid, index)).get()) observers.push_back(observer);
  return observers;
}

ClusterResult ClusterRun::take_result() {
  return {std::move(cluster_.fatal), cluster_.log.hazards(),      counters_.tally,
          std::move(trace_.spans),   std::move(cluster_.printed), std::move(watched_)};
}

}  // namespace fmha::sim
