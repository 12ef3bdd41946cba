#pragma once

#include <array>
#include <limits>
#include <vector>

#include "prediction/replay/replay.hpp"
#include "prediction/replay/units.hpp"

namespace fmha::prediction {

inline constexpr double kNever = std::numeric_limits<double>::infinity();
inline constexpr int kSchedulersInSm = 4;
inline constexpr float kSchedulerShare = 1.0F / kSchedulersInSm;

/// The times of the latest operations of a kind that ends in order.
class Recent {
 public:
  void add(double time) {
    const double latest = std::max(time, before(0));
    times_[count_++ % times_.size()] = latest;
  }
  /// When all but the last `count` were done.
  double before(size_t count) const { return count < count_ ? times_[(count_ - 1 - count) % times_.size()] : 0; }

 private:
  std::array<double, 64> times_;
  size_t count_ = 0;
};

enum class Pipe : uint8_t { kNone, kFma, kMultiply, kAlu, kHalf, kSpecial, kDouble, kTensor, kCount };

struct Scheduler {
  std::array<Port, static_cast<size_t>(Pipe::kCount)> pipes;
  Port issue;
  Port tmem;
  Recent mma_starts;
  std::vector<int> warps;
  int current = kNoWarp;
  double due = kNever;  ///< its place in the queue of schedulers

  Port& pipe(Pipe which) { return pipes[static_cast<size_t>(which)]; }
};

struct Sm {
  std::array<Scheduler, kSchedulersInSm> schedulers;
  Calendar shared;  ///< and the L1, which has the same data path
  Port reads;       ///< from the L2
  Port writes;
  Port starts;  ///< of CTAs
  Port tmem_mmas;
  Recent tmem_mma_starts;
  std::vector<double> code_ready;  ///< when each piece of the code arrives, or 0 if nothing has asked for it
  double map_ready = kNever;
};

/// One phase of a barrier, or one write to a flag.
struct Phase {
  int pending = 0;
  double time = 0;
  Cause cause = Cause::kBarrier;
  int source = kNoWarp;
  double source_time = 0;
  std::vector<int> waiters;
};

struct Await {
  Phase* phase;
  double latency;  ///< from the end of the phase
  uint32_t pc;
  uint8_t scoreboard;  ///< or none, if the next instruction waits
};

struct Scoreboard {
  Recent done;
  Cause cause = Cause::kArithmetic;
};

struct RunningCluster {
  int group = 0;
  int live_warps = 0;
  double end = 0;
  std::vector<Phase> phases;
};

struct WarpState {
  int id = 0;
  int rank = 0;
  const Script* script = nullptr;
  RunningCluster* cluster = nullptr;
  Sm* sm = nullptr;
  Scheduler* scheduler = nullptr;
  bool keeps_work = false;

  size_t step = 0;
  uint32_t next = 0;       ///< the instruction
  uint32_t run_start = 0;  ///< the target of its last branch
  double unstalled = 0;    ///< when it could issue if it waited for nothing
  double ready = 0;        ///< kNever while it waits for a phase that has not ended
  Stall hold;              ///< what the last instruction itself holds the warp for
  std::array<Scoreboard, kScoreboards> scoreboards;
  std::vector<Await> awaits;

  // When the latest of each kind will be done.
  Recent wgmma_groups;
  double wgmmas = 0;
  double shared_accesses = 0;
  double stores = 0;
  double async_copies = 0;
  double bulk_copy = 0;
  double bulk_stores = 0;
  double tmem_stores = 0;
  double tmem_mmas = 0;
};

}  // namespace fmha::prediction
