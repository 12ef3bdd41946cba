#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <initializer_list>
#include <vector>

#include "sim/hazards/shadow_memory.hpp"

namespace fmha::sim {

class Warp;

/// What orders one warp's tcgen05 operations (PTX ISA, "Memory Consistency Model for 5th generation of TensorCore
/// operations"). They take effect as they are issued, and count as in flight until a wait or a commit says otherwise.
///
/// Strict mode asks for every wait and fence of the manual. Lenient mode takes the fences as given, and loads and
/// stores as complete at once, which is what production compilers rely on.
class Tcgen05Order {
 public:
  enum Stream : uint8_t { kLoads, kStores, kMmas, kCopies };

  /// The columns that an MMA writes. Only MMAs with equal ones are pipelined.
  struct Accumulator {
    uint32_t address;
    uint32_t columns;
    int m;

    bool operator==(const Accumulator&) const = default;
  };

  explicit Tcgen05Order(Warp& warp);

  Epoch issue(Stream stream);
  /// What an access to tensor memory comes after, given that the pipeline keeps it behind these streams of the warp.
  VectorClock view(std::initializer_list<Stream> pipelined) const;
  /// In strict mode, reports an MMA whose columns overlap those of a different one in flight.
  void check_pipelined(const Accumulator& accumulator, Epoch epoch);
  /// Puts work of the tensor core into the trace.
  void occupy(uint64_t ticks);

  void wait(Stream stream);
  void fence_before_sync();
  void fence_after_sync();
  /// Calls `signal(done, last MMA)` once the MMAs and copies so far are complete. Commits signal in order.
  void commit(std::function<void(const VectorClock&, Epoch)> signal);

 private:
  struct InFlight {
    Accumulator accumulator;
    Epoch epoch;
    Actor actor;
  };

  Warp& warp_;
  const bool strict_;
  std::array<Epoch, 4> issued_;
  VectorClock waited_;  ///< the warp's own loads and stores
  VectorClock fenced_;
  std::vector<InFlight> accumulators_;
  std::deque<std::function<void()>> commits_;
  uint64_t done_time_ = 0;
};

}  // namespace fmha::sim
