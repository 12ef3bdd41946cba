#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "sim/hazards/global_access.hpp"
#include "sim/hazards/lane_shadow.hpp"
#include "sim/hazards/register_shadow.hpp"
#include "sim/hazards/vector_clock.hpp"
#include "sim/machine/async_queue.hpp"
#include "sim/machine/barriers.hpp"
#include "sim/machine/paths.hpp"
#include "sim/machine/program.hpp"
#include "sim/machine/register_file.hpp"
#include "sim/machine/spin_watch.hpp"
#include "sim/machine/step_counter.hpp"
#include "sim/machine/tcgen05_order.hpp"

namespace fmha::sim {

class Cta;
class Cluster;

/// The state of 32 threads, which handlers work on. To happens-before a warp is one agent; `LaneShadow` finds the
/// races between its lanes.
class Warp {
 public:
  Warp(Cta& owner, uint16_t index_in_cta, std::pmr::memory_resource* arena);

  /// Executes up to `budget` instructions; fewer if the warp sleeps, spins or exits. If it stops before an ordered
  /// instruction because its cluster lacks the turn, it returns what is left of the budget, and otherwise 0.
  int64_t run(int64_t budget);
  bool exited() const { return paths.live() == 0; }

  /// The instruction in hand, and the lanes that execute it.
  const Instruction& instruction() const { return program_.instructions[actor_.pc]; }
  Actor actor() const { return actor_; }
  LaneMask active() const { return active_; }
  /// Throws KernelFault unless all 32 lanes are active, as `.aligned` matrix instructions demand.
  void require_all_lanes() const;

  template <class T>
  Lanes<T> read(Reg reg) const {
    return registers.read<T>(reg);
  }
  template <class T>
  void write(Reg reg, const Lanes<T>& values) {
    registers.write(reg, values, active_);
  }
  /// An operand that is the same in all active lanes.
  uint64_t uniform(Reg reg) const { return registers.get(reg, first_lane(active_)); }

  /// An access that the instruction in hand makes now.
  Access access(Route route = Route::kPlain) const { return {&clock, epoch_, actor_, route}; }
  /// After handing `clock` to someone: what the warp does next is not part of that.
  void tick();
  /// Orders the warp after `other`, and emits that as a wait. A relaxed one takes full effect at the next fence.
  void wait_for(const VectorClock& other, bool acquires = true);
  /// The same for a strong read, which is no wait.
  void observe(const VectorClock& other, bool acquires);
  void observe(const ClusterCounts& others);
  /// Before the active lanes hand `clock` to someone. `tick` must follow.
  void signal();
  /// The two halves of a fence. `tick` must follow the first.
  void release(Scope scope);
  void acquire(Scope scope);
  /// `clock` as it is now.
  const ClockSnapshot& snapshot();
  /// What all the active lanes come after, or null if that is `clock`.
  const ClockSnapshot& clock_of_all_lanes() const;
  /// The active lanes have each accessed memory, which only their own signals or a meeting of the warp pass on.
  void note_wide_access() { unsettled_lanes_ |= active_; }
  bool checks_hazards() const { return checks_hazards_; }
  /// After an atomic or a strong load has told `spin_watch` what it found.
  void end_poll();
  /// The current path, or every path, sleeps.
  void sleep(Wait wait);
  void sleep_whole(const Wait& wait);

  /// Tells the observers what the instruction in hand does.
  template <class Event>
  void emit(Event event) {
    step_counter_.count(event);
    for (Observer* observer : observers_) observer->on(*this, event);
  }

  /// Made on first use, as its agents lengthen every clock.
  Tcgen05Order& tcgen05() { return tcgen05_ ? *tcgen05_ : tcgen05_.emplace(*this); }

  Cluster& cluster;
  Cta& cta;
  const uint16_t index;

  Paths paths;
  RegisterFile registers;
  RegisterShadow shadow;
  LaneShadow lane_shadow{*this};
  std::pmr::vector<std::byte> local_memory;  ///< lane after lane
  VectorClock clock;

  AsyncQueue async_copies;
  AsyncQueue bulk_stores;            ///< its agent stands for their reads of shared memory,
  std::optional<Agent> bulk_writes;  ///< and this one, with the same counts, for their writes
  Epoch map_reads;                   ///< of tensor maps in global memory; the count is 0 until the first
  ClusterBarrier::Progress cluster_progress;
  int register_budget;  ///< `setmaxnreg`
  int64_t steps = 0;
  SpinWatch spin_watch;

 private:
  void fill_constants();
  /// False if it needs the turn.
  bool step();
  void converge(LaneMask lanes);
  void note_informed_lanes();
  void take_relaxed_reads();
  bool gather(const Collective& collective);
  LaneMask lanes_waiting_at(Meeting meeting) const;
  void pass_waiting_lanes(Meeting meeting, LaneMask members);

  const Program& program_;
  StepCounter& step_counter_;
  const std::span<Observer* const> observers_;
  const bool checks_hazards_;
  std::optional<Tcgen05Order> tcgen05_;
  Epoch epoch_;
  Actor actor_;
  LaneMask active_ = 0;
  std::optional<AgentCounts> read_relaxed_;  ///< since the last fence
  ClockSnapshot snapshot_;
  LaneMask unsettled_lanes_ = 0;
  LaneMask informed_lanes_ = 0;    ///< those that have waited for something alone,
  ClockSnapshot before_informed_;  ///< and the clock before that
  LaneMask members_ = 0;           ///< of the collective in hand
};

}  // namespace fmha::sim
