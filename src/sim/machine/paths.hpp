#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/hazards/hazard.hpp"
#include "sim/machine/lanes.hpp"

namespace fmha::sim {

/// Why some threads cannot go on.
struct Stall {
  /// In a deadlock, the likeliest cause is reported first.
  enum class Blame : uint8_t { kWrongCount, kNobodyComing, kPartlyArrived, kNobodyArrived, kBystander };

  std::string what;  ///< reads on from "warp 3 waits "
  Blame blame = Blame::kBystander;
  std::optional<Actor> other;  ///< the last arrival, or else the `init`
};

/// A sleep that lasts until a counter, which only grows, changes.
struct Wait {
  Wait() = default;
  Wait(const uint32_t& watched, std::function<Stall()> explanation, bool can_time_out = false)
      : counter(&watched), seen(watched), explain(std::move(explanation)), may_time_out(can_time_out) {}

  bool is_over() const { return counter == nullptr || *counter != seen; }

  const uint32_t* counter = nullptr;
  uint32_t seen = 0;
  std::function<Stall()> explain;
  bool may_time_out = false;
  uint32_t pc = 0;
};

/// Threads of a warp that run together.
struct Path {
  enum class Parked : uint8_t { kNo, kAtJoin, kAtCollective };

  uint32_t pc = 0;
  LaneMask lanes = 0;
  Parked parked = Parked::kNo;
  bool timed_out = false;
  Wait wait;

  bool can_run() const { return parked == Parked::kNo && wait.is_over(); }
};

/// Divergence and reconvergence. Threads that part at a branch wait for each other where its arms join, as on a GPU,
/// but give that up when it stops the warp: PTX promises every thread progress.
class Paths {
 public:
  explicit Paths(LaneMask lanes) : paths_{{.lanes = lanes}}, live_(lanes) {}

  LaneMask live() const { return live_; }
  bool diverged() const { return paths_.size() > 1; }
  Path& current() { return paths_[current_]; }
  /// How often paths have come together.
  uint32_t merges() const { return merges_; }
  std::span<Path> all() { return paths_; }
  std::span<const Path> all() const { return paths_; }

  /// Makes a path that can run the current one, if there is any.
  bool select() { return (live_ != 0 && current().can_run()) || select_another(); }
  /// Takes in the paths at the current one's pc. False if it must now wait at a join.
  bool reconverge();

  /// `lanes` of the current path go to `target`, and the rest stay.
  void split(LaneMask lanes, uint32_t target, uint32_t join_pc);
  void exit(LaneMask lanes);

  /// Lets threads that wait at a join go on alone. False if there were none.
  bool abandon_joins();
  void rotate() { current_ = paths_.empty() ? 0 : (current_ + 1) % paths_.size(); }

 private:
  struct Join {
    uint32_t pc;
    LaneMask lanes;
  };

  bool select_another();
  void erase(size_t index);

  std::vector<Path> paths_;
  std::vector<Join> joins_;
  size_t current_ = 0;
  LaneMask live_;
  uint32_t merges_ = 0;
};

}  // namespace fmha::sim
