// Clusters affect each other only through ordered instructions: atomics and strong accesses to global memory, and
// launch control. A cluster stops before each of those, and the dispatcher lets them through one at a time, first the
// one whose cluster has taken the fewest steps. All that lies between runs in parallel, in batches. Every decision here
// rests on counts of steps, and none on the host.
#include "sim/launch/dispatcher.hpp"

#include <algorithm>
#include <limits>
#include <memory>
#include <mutex>
#include <set>

#include "core/parallel.hpp"
#include "sim/launch/cluster_run.hpp"
#include "sim/launch/progress_meter.hpp"
#include "sim/launch/shape.hpp"

namespace fmha::sim {
namespace {

/// After an ordered instruction a cluster runs this far before it joins a batch, in case another follows soon.
constexpr int64_t kTurnSteps = 1024;
/// Between two looks at whether the launch has failed.
constexpr int64_t kSliceSteps = 1 << 17;
/// Clusters this close in time may always share a batch.
constexpr int64_t kMinStretchSteps = 1 << 14;
constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
/// For the clusters that are under way at once. It is no share of the host's memory, on which results must not depend.
constexpr int64_t kMaxResidentBytes = int64_t{3} << 30;
constexpr uint64_t kIndependentClustersInBatch = 4096;

uint64_t count_slots(const Grid& grid) {
  const uint64_t clusters = volume(grid.clusters());
  if (!grid.program.has_ordered_instructions) return std::min(clusters, kIndependentClustersInBatch);
  if (grid.sample != nullptr && grid.sample->stride > 1) return grid.sample->slots;
  const uint64_t on_card = static_cast<uint64_t>(grid.device.sm_count) *
                           ctas_per_sm(grid.program, volume(grid.shape.block), grid.shape.shared_bytes, grid.device) /
                           volume(grid.shape.cluster);
  const uint64_t on_host = kMaxResidentBytes / cluster_bytes(grid);
  return std::clamp<uint64_t>(std::min(on_card, on_host), 1, clusters);
}

/// Room on the card for one cluster. When that ends, the next one of the grid takes its place.
struct Slot {
  std::optional<uint64_t> index;
  std::unique_ptr<ClusterRun> run;  ///< built by the thread that first runs it
  int64_t time = 0;                 ///< in steps since the launch began
  int64_t stretch = 0;              ///< how many steps its next batch is expected to take
  bool made_progress = false;       ///< since the dispatcher last looked
  int64_t progress_seen = 0;
  uint64_t last_index = 0;  ///< which stays when its cluster ends
  AccessLog last_accesses;  ///< of a cluster that has ended, until the shadow has seen them
};

class Dispatcher {
 public:
  Dispatcher(const Grid& grid, LaunchLog& log, GlobalShadow& shadow, ArenaPool& pool)
      : grid_(grid),
        queue_(grid),
        log_(log),
        shadow_(shadow),
        pool_(pool),
        recorder_(grid, log),
        meter_(grid),
        slots_(count_slots(grid)) {
    pool_.set_arena_bytes(cluster_bytes(grid));
    for (Slot& slot : slots_) waiting_.emplace(0, &slot);
  }

  void run() {
    shadow_.begin_launch(grid_);
    while (!recorder_.has_failure() && !is_abandoned() && !(waiting_.empty() && batch_.empty())) {
      const bool is_stalled = steps_without_progress_ > grid_.options.step_limit;
      if (!batch_.empty() && (is_stalled || waiting_.empty() || waiting_.begin()->first > horizon_))
        run_batch();
      else if (is_stalled)
        run_first_alone();
      else
        serve(*waiting_.extract(waiting_.begin()).value().second);
    }
    for (const Slot& slot : slots_)
      if (slot.index) recorder_.add(*slot.index, slot.run ? slot.run->take_result() : ClusterResult{});
    shadow_.end_launch(log_.findings);
    recorder_.flush();
  }

 private:
  bool is_abandoned() const { return grid_.sample != nullptr && grid_.sample->is_abandoned; }

  /// The slot is empty, or its cluster stands before an ordered instruction.
  void serve(Slot& slot) {
    if (!slot.index) {
      slot.index = queue_.take();
      if (!slot.index) return;
      slot.last_index = *slot.index;
      recorder_.expect(*slot.index);
      return add_to_batch(slot);
    }
    const int64_t start = slot.time;
    const Cluster::Stop stop = give_turn(slot);
    steps_without_progress_ += slot.time - start;
    note_progress_of(slot);
    if (stop == Cluster::Stop::kOutOfSteps) return add_to_batch(slot);
    // Polling cannot succeed before another cluster has moved, so the poller goes behind all of them.
    if (slot.run && slot.run->cluster().polled_in_vain)
      slot.time = std::max(latest_, batch_.empty() ? 0 : horizon_) + 1;
    wait(slot);
  }

  Cluster::Stop give_turn(Slot& slot) {
    Cluster& cluster = slot.run->cluster();
    // A cluster that waits for others is not hung while they make progress.
    if (std::exchange(slot.progress_seen, progress_) != progress_) cluster.step_counter.restart_limit();
    cluster.give_turn();
    const uint64_t unstarted = queue_.size();
    const Cluster::Stop stop = advance(slot, kTurnSteps);
    check_accesses(slot);
    if (queue_.size() < unstarted) meter_.add(unstarted - queue_.size(), 0);
    return stop;
  }

  /// The batch closes at the time when the first of its clusters is expected to need its next turn.
  void add_to_batch(Slot& slot) {
    batch_.push_back(&slot);
    if (grid_.program.has_ordered_instructions)
      horizon_ = std::min(horizon_, slot.time + std::max(slot.stretch, kMinStretchSteps));
  }

  void run_batch() {
    std::ranges::sort(batch_, {}, &Slot::index);
    std::mutex mutex;
    std::vector<bool> has_run(batch_.size());
    size_t checked = 0;
    const auto run_and_check = [&](int64_t i) {
      run_to_next_turn(*batch_[i]);
      const std::scoped_lock lock(mutex);
      has_run[i] = true;
      for (; checked < batch_.size() && has_run[checked]; ++checked) check_accesses(*batch_[checked]);
    };
    parallel_for(std::ssize(batch_), run_and_check, grid_.options.threads.value_or(usable_cores()));
    for (Slot* slot : std::exchange(batch_, {})) {
      note_progress_of(*slot);
      wait(*slot);
    }
    horizon_ = kNever;
  }

  /// In the order of turns, and within a batch in that of the clusters, whichever ends first. How far those after a
  /// failed one have come depends on the host.
  void check_accesses(Slot& slot) {
    const AccessLog log = std::exchange(slot.run ? slot.run->cluster().global_accesses : slot.last_accesses, {});
    if (!recorder_.is_after_failure(slot.last_index)) shadow_.add(slot.last_index, log);
  }

  void run_to_next_turn(Slot& slot) {
    const int64_t start = slot.time;
    while (slot.index && !is_abandoned() && !recorder_.is_after_failure(*slot.index)) {
      if (!slot.run) slot.run = std::make_unique<ClusterRun>(grid_, *slot.index, queue_, shadow_.flags, pool_);
      if (advance(slot, kSliceSteps) != Cluster::Stop::kOutOfSteps) break;
    }
    slot.stretch = std::max(slot.time - start, slot.stretch / 2);
  }

  /// If all clusters loop, each would use up the step limit in turn. So when they have used it up together, one goes on
  /// alone until it is found to hang or makes progress after all.
  void run_first_alone() {
    Slot& slot =
        *std::ranges::min_element(slots_, {}, [](const Slot& each) { return each.index.value_or(~uint64_t{0}); });
    waiting_.erase({slot.time, &slot});
    while (!slot.made_progress && !is_abandoned()) {
      if (give_turn(slot) == Cluster::Stop::kOutOfSteps) run_to_next_turn(slot);
      check_accesses(slot);
    }
    note_progress_of(slot);
    wait(slot);
  }

  /// From any thread.
  Cluster::Stop advance(Slot& slot, int64_t steps) {
    Cluster& cluster = slot.run->cluster();
    const int64_t steps_before = cluster.step_counter.steps();
    const int64_t flops_before = slot.run->tally().mma_flops;
    const Cluster::Stop stop = cluster.run(steps);
    const bool has_ended = stop == Cluster::Stop::kEnded;
    slot.time += cluster.step_counter.steps() - steps_before;
    slot.made_progress |= cluster.step_counter.take_progress() || has_ended;
    meter_.add(has_ended ? 1 : 0, slot.run->tally().mma_flops - flops_before);
    if (has_ended) {
      recorder_.add(cluster.index, slot.run->take_result());
      slot.last_accesses = std::move(cluster.global_accesses);
      slot.run.reset();
      slot.index.reset();
    }
    return stop;
  }

  void note_progress_of(Slot& slot) {
    if (!std::exchange(slot.made_progress, false)) return;
    ++progress_;
    steps_without_progress_ = 0;
  }

  void wait(Slot& slot) {
    latest_ = std::max(latest_, slot.time);
    waiting_.emplace(slot.time, &slot);
  }

  const Grid& grid_;
  ClusterQueue queue_;
  LaunchLog& log_;
  GlobalShadow& shadow_;
  ArenaPool& pool_;
  Recorder recorder_;
  ProgressMeter meter_;
  std::vector<Slot> slots_;

  std::set<std::pair<int64_t, Slot*>> waiting_;  ///< by time, and then by position in `slots_`
  std::vector<Slot*> batch_;
  int64_t horizon_ = kNever;
  int64_t latest_ = 0;
  int64_t progress_ = 0;                ///< how often any cluster has made some
  int64_t steps_without_progress_ = 0;  ///< in the turns of all clusters
};

}  // namespace

void run_grid(const Grid& grid, LaunchLog& log, GlobalShadow& shadow, ArenaPool& resident_arenas) {
  grid.memory.take_touched_bytes();
  ArenaPool few_arenas;
  Dispatcher(grid, log, shadow, grid.program.has_ordered_instructions ? resident_arenas : few_arenas).run();
  // Which buffers the clusters after a failed one had reached depends on the host, so all buffers count then.
  log.footprint_bytes += log.outcome.status == Outcome::Status::kCompleted
                             ? grid.memory.take_touched_bytes()
                             : static_cast<int64_t>(grid.memory.live_bytes());
}

}  // namespace fmha::sim
