#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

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

/// The state of 32 threads, which handlers work on. To happens-before a warp is one agent, so its lanes never race
/// with each other.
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
  /// Orders the warp after `other`, and emits that as a wait.
  void wait_for(const VectorClock& other);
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
  std::pmr::vector<std::byte> local_memory;  ///< lane after lane
  VectorClock clock;

  AsyncQueue async_copies;
  AsyncQueue bulk_stores;
  ClusterBarrier::Progress cluster_progress;
  int register_budget;  ///< `setmaxnreg`
  int64_t steps = 0;
  SpinWatch spin_watch;

 private:
  void fill_constants();
  /// False if it needs the turn.
  bool step();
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
  LaneMask members_ = 0;  ///< of the collective in hand
};

}  // namespace fmha::sim
