#include "sim/machine/cluster.hpp"

#include <algorithm>
#include <limits>

#include "core/math.hpp"
#include "sim/machine/stalls.hpp"

namespace fmha::sim {
namespace {

constexpr int64_t kLongestTurnLog2 = 11;
constexpr int64_t kHeaviestWeightLog2 = 6;
/// Polls that fail this often in a row, with nothing else left to run, are a deadlock.
constexpr int kMaxTimeOuts = 1000;

}  // namespace

Cluster::Cluster(const Grid& launch, uint64_t cluster_index, ClusterQueue& queue, GlobalFlags& flags,
                 std::vector<Observer*> its_observers, std::pmr::memory_resource* arena)
    : grid(launch),
      index(cluster_index),
      id(flags.first_cluster + cluster_index),
      observers(std::move(its_observers)),
      schedule(grid.options.schedule_seed, index),
      unstarted(queue),
      global_flags(flags),
      barrier(volume(grid.shape.cluster) * ceil_div(volume(grid.shape.block), kWarpSize)) {
  for (uint64_t rank = 0; rank < volume(grid.shape.cluster); ++rank)
    for (Warp& warp : ctas.emplace_back(*this, static_cast<uint16_t>(rank), arena).warps)
      runners_.push_back({&warp, schedule.magnitude(kHeaviestWeightLog2)});
  for (Cta& cta : ctas) cta.agents.cluster_end = next_agent();
}

Agent Cluster::new_agent() {
  if (agents_ > std::numeric_limits<Agent>::max())
    throw KernelFault(HazardKind::kUnsupportedInstruction, "the simulator cannot follow this many mbarriers");
  return static_cast<Agent>(agents_++);
}

Cluster::Stop Cluster::run(int64_t steps) {
  try {
    return run_until(step_counter.steps() + steps);
  } catch (const KernelFault& fault) {
    // A kernel that polls only so long, and then traps, has met a deadlock.
    if (fault.kind() == HazardKind::kTrap && time_outs_ > 0) return end_with(stalls_);
    return end_with(
        {{fault.kind(), fault.what(), running_ != nullptr ? running_->actor() : event_actor_, fault.other()}});
  }
}

Cluster::Stop Cluster::run_until(int64_t last_step) {
  while (step_counter.steps() < last_step) {
    if (budget_left_ == 0) {
      if (step_counter.steps_without_progress() > grid.options.step_limit) return end_with({describe_hang(*this)});
      while (schedule.has_event_by(step_counter.instructions())) run_event();
      running_ = pick_warp();
      if (running_ != nullptr) budget_left_ = schedule.magnitude(kLongestTurnLog2);
    }
    if (running_ != nullptr) {
      budget_left_ = running_->run(budget_left_);
      if (budget_left_ > 0) return Stop::kNeedsTurn;
      if (running_->exited()) std::erase_if(runners_, [&](const Runner& runner) { return runner.warp == running_; });
    } else if (schedule.has_event()) {
      run_event();
    } else if (runners_.empty()) {
      return Stop::kEnded;
    } else if (!wake_stuck_warps()) {
      return end_with(stalls_);
    }
  }
  return Stop::kOutOfSteps;
}

Cluster::Stop Cluster::end_with(std::vector<Hazard> hazards) {
  fatal = std::move(hazards);
  return Stop::kEnded;
}

void Cluster::run_event() {
  const Schedule::Event event = schedule.take_event();
  running_ = nullptr;
  event_actor_ = event.actor;
  event.run();
  note_progress();
}

Warp* Cluster::pick_warp() {
  Warp* picked = nullptr;
  int64_t total_weight = 0;
  for (const Runner& runner : runners_) {
    if (!runner.warp->paths.select()) continue;
    total_weight += runner.weight;
    if (schedule.below(total_weight) < runner.weight) picked = runner.warp;
  }
  return picked;
}

bool Cluster::wake_stuck_warps() {
  bool woken = false;
  for (const Runner& runner : runners_) woken |= runner.warp->paths.abandon_joins();
  if (woken) return true;

  if (time_outs_ == 0) stalls_ = describe_deadlock(*this);
  if (++time_outs_ > kMaxTimeOuts) return false;
  for (const Runner& runner : runners_) {
    for (Path& path : runner.warp->paths.all()) {
      if (path.wait.is_over() || !path.wait.may_time_out) continue;
      path.wait = {};
      path.timed_out = woken = true;
    }
  }
  return woken;
}

}  // namespace fmha::sim
