// A warp's place in happens-before: what it passes on, and what it takes from others.
#include <memory>

#include "sim/machine/cluster.hpp"
#include "sim/machine/warp.hpp"

namespace fmha::sim {

void Warp::tick() {
  ++epoch_.count;
  clock.include(epoch_);
}

void Warp::wait_for(const VectorClock& other, bool acquires) {
  const uint64_t start = clock.time;
  observe(other, acquires);
  emit(WaitEnded{{start, clock.time + 1}});
}

void Warp::observe(const VectorClock& other, bool acquires) {
  note_informed_lanes();
  if (acquires) return clock.join(other);
  clock.join_relaxed(other);
  (read_relaxed_ ? *read_relaxed_ : read_relaxed_.emplace()).join(other.own);
}

void Warp::observe(const ClusterCounts& others) {
  note_informed_lanes();
  clock.seen.join(others);
  if (const AgentCounts* own = others.find(cluster.id)) observe({.own = *own}, false);
}

void Warp::note_informed_lanes() {
  const LaneMask lanes = instruction().collective ? kAllLanes : informed_lanes_ | active_;
  const bool are_all_informed = (paths.live() & ~lanes) == 0;
  if (!are_all_informed && informed_lanes_ == 0 && checks_hazards_) before_informed_ = snapshot();
  informed_lanes_ = are_all_informed ? 0 : lanes;
}

const ClockSnapshot& Warp::clock_of_all_lanes() const {
  static const ClockSnapshot kSameAsClock;
  return informed_lanes_ != 0 && (active_ & ~informed_lanes_) != 0 ? before_informed_ : kSameAsClock;
}

/// Any instruction that lanes execute together will do here, as a card keeps a warp's accesses in order.
void Warp::converge(LaneMask lanes) {
  if ((informed_lanes_ & lanes) != 0)
    informed_lanes_ = (paths.live() & ~lanes & ~informed_lanes_) == 0 ? 0 : informed_lanes_ | lanes;
  if (unsettled_lanes_ == 0 || (unsettled_lanes_ &= paths.live() & ~lanes) != 0) return;
  clock.own.include(epoch_, Order::kAllLanes);
  tick();
}

void Warp::signal() {
  unsettled_lanes_ &= exited() ? 0 : ~active_;
  if (unsettled_lanes_ == 0) clock.own.include(epoch_, Order::kAllLanes);
}

void Warp::take_relaxed_reads() {
  if (read_relaxed_) clock.own.join(*read_relaxed_);
  read_relaxed_.reset();
}

void Warp::release(Scope scope) {
  take_relaxed_reads();
  clock.own.release(scope, cta.agents);
}

void Warp::acquire(Scope scope) {
  take_relaxed_reads();
  if (scope == Scope::kGpu) clock.acquired.join(clock.seen);
}

const ClockSnapshot& Warp::snapshot() {
  if (snapshot_ == nullptr || !snapshot_->is_like(clock)) snapshot_ = std::make_shared<const VectorClock>(clock);
  return snapshot_;
}

}  // namespace fmha::sim
