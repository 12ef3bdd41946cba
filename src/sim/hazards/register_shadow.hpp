#pragma once

#include <cstdint>
#include <functional>
#include <memory_resource>
#include <span>
#include <vector>

#include "sim/hazards/hazard.hpp"
#include "sim/hazards/shadow_memory.hpp"
#include "sim/machine/lanes.hpp"

namespace fmha::sim {

class Warp;

/// The lanes in which each 16-bit half of a slot is undefined. Halves are apart because padding is packed beside data.
struct Taint {
  LaneMask low = 0;
  LaneMask high = 0;

  static constexpr Taint whole(LaneMask lanes) { return {lanes, lanes}; }
  constexpr LaneMask any() const { return low | high; }
  constexpr Taint operator|(Taint other) const { return {low | other.low, high | other.high}; }
  constexpr Taint operator&(Taint other) const { return {low & other.low, high & other.high}; }
};

/// The slots that an instruction reads and writes, and how undefined data passes between them.
struct DataFlow {
  /// The taint of the n-th destination slot. Asked before the instruction runs, and only if a source is tainted.
  using Rule = std::function<Taint(const Warp&, size_t n)>;

  std::vector<uint32_t> sources;
  std::vector<uint32_t> destinations;
  Rule rule;             ///< if empty, any undefined source makes the lane's results undefined
  bool is_copy = false;  ///< a move, slot for slot, which ptxas removes by giving both one register
};

/// Follows undefined data through a warp's registers, and guards those that an MMA in flight owns.
class RegisterShadow {
 public:
  RegisterShadow(uint32_t slots, HazardLog& log, std::pmr::memory_resource* arena) : slots_(slots, arena), log_(log) {}

  /// Before an instruction runs. A handler that brings in undefined data then calls `mark`.
  void step(const DataFlow& flow, const Warp& warp, LaneMask active, Actor actor);

  Taint taint(Reg reg) const {
    return reg.wide ? slots_[reg.slot].taint | slots_[reg.slot + 1].taint : slots_[reg.slot].taint;
  }
  uint32_t origin_pc(Reg reg) const {
    return slots_[reg.wide && slots_[reg.slot].taint.any() == 0 ? reg.slot + 1 : reg.slot].origin_pc;
  }
  void mark(Reg reg, Taint taint, uint32_t origin_pc);
  void clear(Reg reg) { slots_[reg.slot].taint = {}; }

  /// Between one lane of a register and its first `bytes` bytes in memory.
  void mark_loaded(Reg reg, int lane, uint32_t bytes, Undefined data);
  Undefined stored(Reg reg, int lane, uint32_t bytes) const;

  /// The warp's `sequence`-th asynchronous MMA takes these registers until `retire` reaches it.
  void lend(std::span<const Reg> written, std::span<const Reg> read, uint32_t sequence, Actor actor);
  void retire(uint32_t sequence) { retired_ = sequence; }
  /// `wgmma.fence`, and whether a thread has computed into one of `registers` since the last.
  void fence() { ++fences_; }
  bool written_since_fence(std::span<const Reg> registers) const;

 private:
  struct Slot {
    Taint taint;
    uint32_t origin_pc = 0;
    uint32_t written_by = 0;  ///< sequence numbers of MMAs
    uint32_t read_by = 0;
    uint32_t mma_pc = 0;
    uint32_t fences_at_write = 0;
  };

  void copy(const DataFlow& flow, LaneMask active);
  void spread(const DataFlow& flow, const Warp& warp, LaneMask active, Actor actor);
  void report_in_flight(const Slot& slot, Actor actor, bool is_write);

  std::pmr::vector<Slot> slots_;
  HazardLog& log_;
  uint32_t retired_ = 0;
  uint32_t fences_ = 1;
};

}  // namespace fmha::sim
