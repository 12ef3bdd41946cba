#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory_resource>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sim/hazards/global_flags.hpp"
#include "sim/machine/cta.hpp"
#include "sim/machine/sample.hpp"
#include "sim/machine/schedule.hpp"
#include "sim/machine/step_counter.hpp"

namespace fmha::sim {

/// The clusters of a launch that have not started.
class ClusterQueue {
 public:
  explicit ClusterQueue(const Grid& grid) : sample_(grid.sample), end_(volume(grid.clusters())) {}

  /// The next index, to start it or to cancel it.
  std::optional<uint64_t> take() {
    const uint64_t index = sample_ != nullptr ? sample_->pick(next_) : next_;
    if (index >= end_) return std::nullopt;
    ++next_;
    return index;
  }
  uint64_t size() const { return end_ - next_; }

 private:
  const Sample* sample_;
  uint64_t next_ = 0;
  uint64_t end_;
};

/// CTAs that run together, on one host thread at a time. A launch without clusters has one CTA in each.
class Cluster {
 public:
  enum class Stop : uint8_t { kEnded, kNeedsTurn, kOutOfSteps };

  Cluster(const Grid& launch, uint64_t cluster_index, ClusterQueue& queue, GlobalFlags& flags,
          std::vector<Observer*> its_observers, std::pmr::memory_resource* arena);

  /// Runs for about `steps`. Stopping and going on does not change the order in which its warps run.
  Stop run(int64_t steps);

  /// Lets one ordered instruction run. No other cluster may be running meanwhile.
  void give_turn() {
    has_turn_ = true;
    polled_in_vain = false;
  }
  bool take_turn() { return std::exchange(has_turn_, false); }

  Agent new_agent();
  Agent next_agent() const { return static_cast<Agent>(agents_); }
  /// Runs `work` at a time that the schedule picks.
  void defer(Actor actor, std::function<void()> work) {
    schedule.defer(step_counter.instructions(), {actor, std::move(work)});
  }
  /// What strong accesses to a shared `address` pass on to each other. Addresses may share one, which only hides races.
  VectorClock& flag_clock(uint64_t address) {
    return flag_clocks_[address_map::offset_of(static_cast<uint32_t>(address)) / 4 % flag_clocks_.size()];
  }
  /// A barrier's state has changed, so the warps that poll may not be stuck after all.
  void note_progress() { time_outs_ = 0; }

  const Grid& grid;
  const uint64_t index;
  const ClusterId id;
  const std::vector<Observer*> observers;
  Schedule schedule;
  ClusterQueue& unstarted;
  GlobalFlags& global_flags;
  AccessLog global_accesses;
  std::vector<Hazard> fatal;  ///< what ended it early: a fault, a hang, or the waits of a deadlock
  StepCounter step_counter;
  HazardLog log{step_counter.instructions()};  ///< the hazards that it ran on from
  ClusterBarrier barrier;
  std::deque<Cta> ctas;
  std::string printed;
  bool polled_in_vain = false;  ///< in its last turn it read what it had read before

 private:
  struct Runner {
    Warp* warp;
    int64_t weight;
  };

  Stop run_until(int64_t last_step);
  Stop end_with(std::vector<Hazard> hazards);
  void run_event();
  Warp* pick_warp();
  bool wake_stuck_warps();

  bool has_turn_ = false;
  std::vector<Runner> runners_;
  std::array<VectorClock, 61> flag_clocks_;
  uint32_t agents_ = 0;
  int time_outs_ = 0;
  std::vector<Hazard> stalls_;  ///< as they stood before the time-outs began
  Warp* running_ = nullptr;
  int64_t budget_left_ = 0;  ///< of `running_`, while it waits for the turn
  Actor event_actor_;
};

}  // namespace fmha::sim
