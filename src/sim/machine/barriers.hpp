#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sim/hazards/vector_clock.hpp"
#include "sim/machine/lookahead.hpp"
#include "sim/machine/paths.hpp"

namespace fmha::sim {

class Cta;
class Warp;

/// One of a CTA's sixteen barriers. It counts whole warps.
class NamedBarrier {
 public:
  static constexpr uint32_t kCount = 16;

  struct Arrival {
    uint32_t id = 0;
    std::optional<uint32_t> threads;  ///< every warp that has not exited, if absent
    bool waits = true;
    bool is_aligned = false;  ///< it promises that all threads execute this same instruction
    LaneMask votes = 0;
    /// For `barrier.red`: called with how many threads voted yes, and how many voted.
    std::function<void(int yes, int all)> on_release;
  };

  void arrive(Warp& warp, Arrival arrival);
  /// A warp has exited, so a barrier of the whole CTA may be complete.
  void release_if_complete(const Cta& cta);
  /// Absent if no warp has ever arrived.
  std::optional<std::string> state(const Cta& cta) const;

 private:
  struct Waiter {
    Warp* warp;
    std::function<void(int, int)> on_release;
  };

  struct Member {
    Actor actor;
    Epoch epoch;
    bool is_aligned;
  };

  void check_arrival(const Warp& warp, const Arrival& arrival) const;
  uint32_t expected_threads(const Cta& cta) const;
  Reach reach_of(const Warp& warp, uint32_t id) const;
  Stall stall(const Cta& cta, uint32_t id) const;

  uint32_t generation_ = 0;
  std::optional<uint32_t> threads_;
  std::vector<Member> arrivals_;
  std::vector<Member> last_arrivals_;  ///< of the phase before
  uint32_t past_warps_ = 0;            ///< a bit for each that has ever arrived
  std::vector<Waiter> waiters_;
  int yes_votes_ = 0;
  int all_votes_ = 0;
  VectorClock clock_;
};

/// `barrier.cluster`. A warp that has exited counts as arrived. A warp's n-th arrival belongs to the n-th phase, even
/// if it has not waited for the one before.
class ClusterBarrier {
 public:
  /// What one warp has done.
  struct Progress {
    uint32_t arrivals = 0;
    uint32_t waits = 0;
    Actor last_arrival;
  };

  explicit ClusterBarrier(size_t warps) : live_(warps) {}

  void arrive(Warp& warp);
  /// False if the warp must sleep first.
  bool try_wait(Warp& warp);
  void leave(const Warp& warp);

 private:
  struct Phase {
    size_t pending;
    VectorClock clock;
  };

  void complete_due_phases();

  uint32_t generation_ = 0;
  size_t live_;
  std::deque<Phase> open_;  ///< from `generation_` on
  VectorClock exited_;
  VectorClock completed_;
};

}  // namespace fmha::sim
