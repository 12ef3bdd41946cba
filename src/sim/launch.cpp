#include "sim/launch.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <memory_resource>
#include <mutex>

#include "core/host_buffer.hpp"
#include "core/parallel.hpp"
#include "sim/findings.hpp"
#include "sim/machine/cluster.hpp"

namespace fmha::sim {
namespace {

constexpr Dim3 kMaxGrid{0x7fff'ffff, 65535, 65535};
constexpr Dim3 kMaxBlock{1024, 1024, 64};
constexpr uint64_t kMaxThreads = 1024;
constexpr uint32_t kMaxCluster = 16;
/// Fixed runs keep a launch that steals work the same on any number of cores.
constexpr uint64_t kClustersThatMayCancelEachOther = 3;
/// A worker builds each cluster in the same memory, whose pages it touches only as needed.
constexpr int64_t kArenaBytes = 64 << 20;

std::string text_of(const Dim3& size) { return fmt::format("{}x{}x{}", size[0], size[1], size[2]); }

Dim3 dim3_of(const std::vector<uint64_t>& values) {
  Dim3 size{1, 1, 1};
  for (size_t i = 0; i < std::min(values.size(), size.size()); ++i) size[i] = static_cast<uint32_t>(values[i]);
  return size;
}

void require_within(std::string_view what, const Dim3& size, const Dim3& largest, uint64_t most) {
  for (size_t axis = 0; axis < size.size(); ++axis)
    if (size[axis] == 0 || size[axis] > largest[axis])
      throw InputError("a {} of {} cannot be launched: its sides run from 1 to {}", what, text_of(size),
                       text_of(largest));
  if (volume(size) > most)
    throw InputError("a {} of {} cannot be launched: this kernel takes at most {} in all", what, text_of(size), most);
}

struct ClusterResult {
  std::vector<Hazard> fatal;
  std::vector<Hazard> hazards;
  Tally tally;
  std::vector<Span> spans;
  std::string printed;
};

/// Hands out clusters, and takes their results in order, whichever finishes first.
class GridRun {
 public:
  GridRun(const Grid& grid, LaunchLog& log) : grid_(grid), log_(log), end_(volume(grid.clusters())) {}

  void work() {
    HostBuffer memory(kArenaBytes);
    const uint64_t stride = grid_.program.cancels_clusters ? kClustersThatMayCancelEachOther : 1;
    for (uint64_t first = next_.fetch_add(stride); first < end_; first = next_.fetch_add(stride)) {
      const uint64_t limit = std::min(first + stride, volume(grid_.clusters()));
      for (uint64_t index = first; index < std::min(limit, end_.load());)
        index = run_cluster(index, limit, memory.as());
    }
  }

 private:
  /// Returns the next cluster that it did not cancel.
  uint64_t run_cluster(uint64_t index, uint64_t limit, std::span<std::byte> memory) {
    std::pmr::monotonic_buffer_resource arena(memory.data(), memory.size());
    TallyObserver counters;
    SpanObserver trace;
    std::vector<Observer*> observers{&counters};
    if (!grid_.options.trace_path.empty()) observers.push_back(&trace);
    Cluster cluster(grid_, index, limit, std::move(observers), &arena);
    std::vector<Hazard> fatal = cluster.run([&] { return index >= end_.load(std::memory_order_relaxed); });
    finish(index, {std::move(fatal), cluster.log.hazards(), counters.tally, std::move(trace.spans),
                   std::move(cluster.printed)});
    for (uint64_t cancelled = index + 1; cancelled < cluster.next_to_launch(); ++cancelled) finish(cancelled, {});
    return cluster.next_to_launch();
  }

  void finish(uint64_t index, ClusterResult result) {
    const std::scoped_lock lock(mutex_);
    if (!result.fatal.empty()) end_ = std::min(end_.load(), index + 1);
    if (log_.trace.is_full()) result.spans = std::vector<Span>();
    finished_.emplace(index, std::move(result));
    for (; recorded_ < end_ && finished_.contains(recorded_); ++recorded_)
      record(recorded_, finished_.extract(recorded_).mapped());
  }

  void record(uint64_t index, const ClusterResult& result) {
    log_.tally += result.tally;
    if (!result.spans.empty()) log_.trace.add(grid_, index, result.spans);
    if (!result.printed.empty()) grid_.options.print(result.printed);

    std::vector<Finding> findings;
    for (const Hazard& hazard : result.fatal) findings.push_back(to_finding(hazard, grid_, index));
    if (!findings.empty()) {
      const HazardKind kind = result.fatal.front().kind;
      log_.outcome.status =
          kind == HazardKind::kDeadlock || kind == HazardKind::kHang ? Outcome::Status::kHang : Outcome::Status::kFault;
      const Finding& first = findings.front();
      log_.outcome.reason = fmt::format("{} at {}:{}: {}", first.kind, first.site.file, first.site.line, first.message);
    }
    findings.insert(findings.end(), log_.outcome.findings.begin(), log_.outcome.findings.end());
    for (const Hazard& hazard : result.hazards) findings.push_back(to_finding(hazard, grid_, index));
    condense(findings);
    log_.outcome.findings = std::move(findings);
  }

  const Grid& grid_;
  LaunchLog& log_;
  std::atomic<uint64_t> next_ = 0;
  std::atomic<uint64_t> end_;
  std::mutex mutex_;
  std::map<uint64_t, ClusterResult> finished_;
  uint64_t recorded_ = 0;
};

}  // namespace

LaunchShape checked_shape(const Program& program, LaunchShape shape, const DeviceSpec& device) {
  if (!program.required_cluster.empty()) {
    const Dim3 required = dim3_of(program.required_cluster);
    if (volume(shape.cluster) > 1 && shape.cluster != required)
      throw InputError("'{}' requires clusters of {}, not {}", program.entry, text_of(required),
                       text_of(shape.cluster));
    shape.cluster = required;
  }
  if (!program.required_block.empty() && shape.block != dim3_of(program.required_block))
    throw InputError("'{}' requires blocks of {}, not {}", program.entry, text_of(dim3_of(program.required_block)),
                     text_of(shape.block));

  require_within("grid", shape.grid, kMaxGrid, ~uint64_t{0});
  require_within("block", shape.block, kMaxBlock,
                 program.max_threads > 0 ? std::min(program.max_threads, kMaxThreads) : kMaxThreads);
  require_within("cluster", shape.cluster, {kMaxCluster, kMaxCluster, kMaxCluster},
                 device.architecture().has_clusters ? kMaxCluster : 1);
  for (size_t axis = 0; axis < shape.grid.size(); ++axis)
    if (shape.grid[axis] % shape.cluster[axis] != 0)
      throw InputError("a grid of {} is not made of whole clusters of {}", text_of(shape.grid), text_of(shape.cluster));
  if (int64_t{program.static_shared_bytes} + shape.shared_bytes > device.shared_bytes_per_block)
    throw InputError("'{}' needs {} static and {} dynamic bytes of shared memory, and a block has {}", program.entry,
                     program.static_shared_bytes, shape.shared_bytes, device.shared_bytes_per_block);
  return shape;
}

std::vector<std::byte> pack_parameters(const Program& program, std::span<const std::vector<std::byte>> arguments) {
  if (arguments.size() != program.parameters.size())
    throw InputError("'{}' takes {} arguments, not {}", program.entry, program.parameters.size(), arguments.size());
  std::vector<std::byte> packed;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Symbol& parameter = program.parameters[i];
    if (arguments[i].size() != parameter.bytes)
      throw InputError("argument {} of '{}' takes {} bytes, not {}", i, program.entry, parameter.bytes,
                       arguments[i].size());
    packed.resize(parameter.offset);
    packed.insert(packed.end(), arguments[i].begin(), arguments[i].end());
  }
  return packed;
}

void run_grid(const Grid& grid, LaunchLog& log) {
  grid.memory.take_touched_bytes();
  GridRun run(grid, log);
  const auto workers = static_cast<int64_t>(std::min<uint64_t>(usable_cores(), volume(grid.clusters())));
  parallel_for(workers, [&](int64_t) { run.work(); });
  log.footprint_bytes += grid.memory.take_touched_bytes();
}

}  // namespace fmha::sim
