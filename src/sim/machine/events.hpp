#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

/// What the machine tells its observers. A warp emits each event while it executes an instruction, so an observer
/// finds the instruction, its source line, the registers and the CTA's memories through that warp.
namespace fmha::sim {

class Warp;
struct MmaValues;
struct BulkChunk;
struct LaneAccess;

enum class Memory : uint8_t { kGlobal, kShared, kTmem };

/// In logical time: a tick for each instruction, and nominal lengths for asynchronous work.
struct Interval {
  uint64_t start;
  uint64_t end;
};
constexpr uint64_t copy_ticks(uint64_t bytes) { return 100 + bytes / 128; }
constexpr uint64_t mma_ticks(uint64_t flops) { return flops / 4096; }

/// After the instruction's other events. A wait that sleeps retires once.
struct InstructionRetired {};

/// By one lane, or by a whole matrix or copy. An asynchronous copy emits these when it is issued.
struct MemoryAccess {
  Memory memory;
  int64_t bytes;
  uint64_t global_address = 0;  ///< of the first byte, if it is in global memory
};
struct MemoryRead : MemoryAccess {};
struct MemoryWrite : MemoryAccess {};

/// Before some bytes of global memory change, by one lane or as one chunk of a bulk copy.
struct GlobalStoring {
  uint64_t address;
  uint32_t bytes;
  const std::byte* data = nullptr;  ///< null for an atomic
  int lane = 0;
  uint32_t shared_offset = 0;  ///< from which a copy takes them
};

/// After the events of the single lanes, with the addresses of them all. For `cp.async` those are in shared memory.
struct LanesAccessed {
  const LaneAccess& lanes;
};
/// The parts of global memory that a bulk copy reads or writes.
struct BulkCopied {
  const std::vector<BulkChunk>& chunks;
  uint16_t ranks = 0;  ///< a bit for each CTA that a load writes to
};

/// One phase of a barrier of any kind. Its key is unique within the cluster.
struct BarrierPhase {
  enum class Kind : uint8_t { kMbarrier, kNamed, kCluster };

  Kind kind;
  uint32_t barrier;
  uint32_t phase;

  uint64_t key() const { return uint64_t{static_cast<uint8_t>(kind)} << 62 | uint64_t{barrier} << 32 | phase; }
};
/// An arrival, or asynchronous work that the phase will wait for. `rank` is the CTA that holds the barrier.
struct BarrierSignalled : BarrierPhase {
  uint16_t rank;
};
/// What follows in this warp comes after the end of the phase.
struct BarrierAwaited : BarrierPhase {};

struct MmaComputed {
  int64_t flops;
  int operand_bits;
  // Only of `tcgen05.mma`, for each of its CTAs.
  int columns = 0;  ///< of the accumulator
  int ctas = 1;
  int shared_bytes = 0;
  bool has_shared_a = false;
};
/// Only if an observer `wants_mma_values`, as they are costly to gather.
struct MmaExecuted {
  const MmaValues& values;
};
struct Ex2Computed {
  int values;
};
/// The instruction `pmevent`.
struct PmEvent {
  static constexpr uint64_t kCount = 16;
  uint64_t number;
};

struct CopyStarted : Interval {};
struct MmaStarted : Interval {};
struct WaitEnded : Interval {};

/// Sees the events of one cluster in the order of their execution, on one host thread at a time. It cannot change
/// the run.
class Observer {
 public:
  virtual ~Observer() = default;

  /// Asked before each MMA.
  virtual bool wants_mma_values(const Warp&) const { return false; }

  virtual void on(const Warp&, InstructionRetired) {}
  virtual void on(const Warp&, MemoryRead) {}
  virtual void on(const Warp&, MemoryWrite) {}
  virtual void on(const Warp&, GlobalStoring) {}
  virtual void on(const Warp&, LanesAccessed) {}
  virtual void on(const Warp&, BulkCopied) {}
  virtual void on(const Warp&, BarrierSignalled) {}
  virtual void on(const Warp&, BarrierAwaited) {}
  virtual void on(const Warp&, MmaComputed) {}
  virtual void on(const Warp&, MmaExecuted) {}
  virtual void on(const Warp&, Ex2Computed) {}
  virtual void on(const Warp&, PmEvent) {}
  virtual void on(const Warp&, CopyStarted) {}
  virtual void on(const Warp&, MmaStarted) {}
  virtual void on(const Warp&, WaitEnded) {}
};

}  // namespace fmha::sim
