#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "core/random.hpp"
#include "sim/hazards/hazard.hpp"

namespace fmha::sim {

/// The choices that a seed makes for one cluster, and the asynchronous work that waits for its turn.
class Schedule {
 public:
  struct Event {
    Actor actor;
    std::function<void()> run;
  };

  Schedule(uint64_t seed, uint64_t cluster_index) : random_(Random(seed).fork(cluster_index)) {}

  int64_t below(int64_t limit) { return random_.below(limit); }
  /// A power of two up to 2^most. Such spreads let one warp or copy fall far behind the others.
  int64_t magnitude(int64_t most) { return int64_t{1} << below(most + 1); }

  /// `now` counts the cluster's instructions.
  void defer(int64_t now, Event event) {
    constexpr int64_t kLongestDelayLog2 = 14;
    const int64_t delay = magnitude(kLongestDelayLog2);
    events_.emplace(now + delay + below(delay), std::move(event));
  }
  bool has_event_by(int64_t time) const { return !events_.empty() && events_.begin()->first <= time; }
  bool has_event() const { return !events_.empty(); }
  Event take_event() { return std::move(events_.extract(events_.begin()).mapped()); }

 private:
  Random random_;
  std::multimap<int64_t, Event> events_;
};

}  // namespace fmha::sim
