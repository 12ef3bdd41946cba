#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "sim/hazards/vector_clock.hpp"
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
    LaneMask votes = 0;
    /// For `barrier.red`: called with how many threads voted yes, and how many voted.
    std::function<void(int yes, int all)> on_release;
  };

  void arrive(Warp& warp, Arrival arrival);
  /// A warp has exited, so a barrier of the whole CTA may be complete.
  void release_if_complete(const Cta& cta);

 private:
  struct Waiter {
    Warp* warp;
    std::function<void(int, int)> on_release;
  };

  uint32_t expected_threads(const Cta& cta) const;
  Stall stall(const Cta& cta, uint32_t id) const;

  uint32_t generation_ = 0;
  std::optional<uint32_t> threads_;
  std::vector<Actor> arrivals_;
  std::vector<Waiter> waiters_;
  int yes_votes_ = 0;
  int all_votes_ = 0;
  VectorClock clock_;
};

/// `barrier.cluster`. A warp that has exited counts as arrived.
class ClusterBarrier {
 public:
  explicit ClusterBarrier(size_t warps) : live_(warps), pending_(warps) {}

  void arrive(Warp& warp);
  /// False if the warp must sleep first.
  bool try_wait(Warp& warp);
  void leave(const Warp& warp);

 private:
  void count_arrival(const VectorClock& after);

  uint32_t generation_ = 0;
  size_t live_;
  size_t pending_;
  VectorClock arriving_;
  VectorClock completed_;
};

}  // namespace fmha::sim
