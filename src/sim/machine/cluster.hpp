#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory_resource>
#include <optional>
#include <string>
#include <vector>

#include "sim/machine/cta.hpp"
#include "sim/machine/schedule.hpp"
#include "sim/machine/step_counter.hpp"

namespace fmha::sim {

/// CTAs that run together, on one host thread. A launch without clusters has one CTA in each.
class Cluster {
 public:
  /// It may cancel those after it, up to `cancel_limit`.
  Cluster(const Grid& launch, uint64_t cluster_index, uint64_t cancel_limit, std::vector<Observer*> its_observers,
          std::pmr::memory_resource* arena);

  /// Runs until every warp has exited or `cancelled` says so. Returns what stopped it early: a fault, a hang, or the
  /// waits of a deadlock. Hazards that it ran on from are in `log`.
  std::vector<Hazard> run(const std::function<bool()>& cancelled);

  /// The index of a cluster that now will not be launched, if any is left.
  std::optional<uint64_t> cancel_another() {
    return next_to_launch_ < cancel_limit_ ? std::optional(next_to_launch_++) : std::nullopt;
  }
  uint64_t next_to_launch() const { return next_to_launch_; }

  Agent new_agent();
  /// Runs `work` at a time that the schedule picks.
  void defer(Actor actor, std::function<void()> work) {
    schedule.defer(step_counter.instructions(), {actor, std::move(work)});
  }
  /// What strong accesses to `address` pass on to each other. Addresses may share one, which only hides races.
  VectorClock& flag_clock(uint64_t address) {
    return flag_clocks_[address_map::offset_of(static_cast<uint32_t>(address)) / 4 % flag_clocks_.size()];
  }
  /// A barrier's state has changed, so the warps that poll may not be stuck after all.
  void note_progress() { time_outs_ = 0; }

  const Grid& grid;
  const uint64_t index;
  const std::vector<Observer*> observers;
  Schedule schedule;
  HazardLog log;
  StepCounter step_counter;
  ClusterBarrier barrier;
  std::deque<Cta> ctas;
  std::string printed;

 private:
  struct Runner {
    Warp* warp;
    int64_t weight;
  };

  std::vector<Hazard> run_until_stuck(const std::function<bool()>& cancelled);
  void run_event();
  Warp* pick_warp();
  bool wake_stuck_warps();

  uint64_t next_to_launch_;
  uint64_t cancel_limit_;
  std::vector<Runner> runners_;
  std::array<VectorClock, 61> flag_clocks_;
  uint32_t agents_ = 0;
  int time_outs_ = 0;
  std::vector<Hazard> stalls_;  ///< as they stood before the time-outs began
  Warp* running_ = nullptr;
  Actor event_actor_;
};

}  // namespace fmha::sim
