#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>

#include "sim/hazards/hazard.hpp"
#include "sim/hazards/vector_clock.hpp"
#include "sim/machine/lanes.hpp"

namespace fmha::sim {

/// A warp's asynchronous copies that complete through groups. Each is carried out as late as it may be: when
/// something waits for it.
class AsyncQueue {
 public:
  explicit AsyncQueue(Agent agent) : agent_(agent) {}

  /// Of the next `push`.
  Epoch next_epoch() const { return {agent_, pushed_ + 1}; }
  /// Covers all work so far.
  Epoch last_epoch() const { return {agent_, pushed_}; }

  void push(Actor actor, uint64_t done_time, std::function<void()> work);
  void commit(LaneMask lanes);
  /// Carries out work up to `epoch`, and orders `clock` after it.
  void complete(Epoch epoch, VectorClock& clock);
  /// What `lanes` wait for, if each leaves its latest `pending` groups alone.
  Epoch retire_groups(LaneMask lanes, uint64_t pending);

  /// Who issued the oldest work that nothing has waited for.
  std::optional<Actor> unfinished() const;

 private:
  struct Work {
    Actor actor;
    uint64_t done_time;
    std::function<void()> run;
  };
  struct Group {
    uint32_t last;
    LaneMask lanes;
  };

  Agent agent_;
  uint32_t pushed_ = 0;
  uint32_t retired_ = 0;
  std::deque<Work> work_;
  std::deque<Group> groups_;
};

}  // namespace fmha::sim
