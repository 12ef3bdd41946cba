#include "sim/hazards/register_shadow.hpp"

#include <algorithm>

namespace fmha::sim {
namespace {

constexpr uint32_t kSlotBytes = 4;
constexpr uint32_t kLowBytes = 0b0011;
constexpr uint32_t kHighBytes = 0b1100;

Taint blend(Taint old, Taint fresh, LaneMask active) {
  return (old & Taint::whole(~active)) | (fresh & Taint::whole(active));
}

}  // namespace

void RegisterShadow::step(const DataFlow& flow, const Warp& warp, LaneMask active, Actor actor) {
  if (flow.is_copy) return copy(flow, active);

  LaneMask tainted = 0;
  for (const uint32_t index : flow.sources) {
    const Slot& slot = slots_[index];
    tainted |= slot.taint.any();
    if (slot.written_by > retired_) [[unlikely]]
      report_in_flight(slot, actor, false);
  }
  for (const uint32_t index : flow.destinations) {
    Slot& slot = slots_[index];
    if (std::max(slot.written_by, slot.read_by) > retired_) [[unlikely]]
      report_in_flight(slot, actor, true);
    slot.fences_at_write = fences_;
    if (tainted == 0) slot.taint = slot.taint & Taint::whole(~active);
  }
  // A rule may also draw on lanes that are not active, as a shuffle's does.
  if (tainted != 0 || (flow.rule && ~active != 0)) spread(flow, warp, active, actor);
}

void RegisterShadow::copy(const DataFlow& flow, LaneMask active) {
  for (size_t i = 0; i < flow.destinations.size(); ++i) {
    Slot from = slots_[flow.sources[i]];
    Slot& to = slots_[flow.destinations[i]];
    if ((from.taint.any() & active) == 0) from.origin_pc = to.origin_pc;
    from.taint = blend(to.taint, from.taint, active);
    from.read_by = 0;
    to = from;
  }
}

void RegisterShadow::spread(const DataFlow& flow, const Warp& warp, LaneMask active, Actor actor) {
  LaneMask mixed = 0;
  uint32_t origin = actor.pc;
  for (const uint32_t index : flow.sources) {
    mixed |= slots_[index].taint.any();
    if (slots_[index].taint.any() != 0) origin = slots_[index].origin_pc;
  }
  for (size_t n = 0; n < flow.destinations.size(); ++n) {
    const Taint taint = flow.rule ? flow.rule(warp, n) : Taint::whole(mixed);
    Slot& slot = slots_[flow.destinations[n]];
    slot.taint = blend(slot.taint, taint, active);
    if (taint.any() != 0) slot.origin_pc = origin;
  }
}

void RegisterShadow::mark(Reg reg, Taint taint, uint32_t origin_pc) {
  if (taint.any() == 0) return;
  Slot& slot = slots_[reg.slot];
  slot.taint = slot.taint | taint;
  slot.origin_pc = origin_pc;
}

void RegisterShadow::mark_loaded(Reg reg, int lane, uint32_t bytes, Undefined data) {
  const auto lanes_if = [&](uint32_t which) {
    return (data.bytes & which & ((1U << bytes) - 1)) != 0 ? lane_bit(lane) : 0;
  };
  mark(reg, {lanes_if(kLowBytes), lanes_if(bytes < kSlotBytes ? kLowBytes : kHighBytes)}, data.origin_pc);
  if (bytes > kSlotBytes)
    mark(reg.high(), {lanes_if(kLowBytes << kSlotBytes), lanes_if(kHighBytes << kSlotBytes)}, data.origin_pc);
}

Undefined RegisterShadow::stored(Reg reg, int lane, uint32_t bytes) const {
  const auto bytes_of = [&](Reg word) {
    const Taint taint = slots_[word.slot].taint;
    return (has_lane(taint.low, lane) ? kLowBytes : 0) | (has_lane(taint.high, lane) ? kHighBytes : 0);
  };
  const uint32_t all = bytes_of(reg) | (bytes > kSlotBytes ? bytes_of(reg.high()) << kSlotBytes : 0);
  return {all & ((1U << bytes) - 1), origin_pc(reg)};
}

void RegisterShadow::lend(std::span<const Reg> written, std::span<const Reg> read, uint32_t sequence, Actor actor) {
  for (const Reg reg : written) {
    slots_[reg.slot].written_by = sequence;
    slots_[reg.slot].mma_pc = actor.pc;
    slots_[reg.slot].fences_at_write = 0;
  }
  for (const Reg reg : read) {
    slots_[reg.slot].read_by = sequence;
    slots_[reg.slot].mma_pc = actor.pc;
  }
}

bool RegisterShadow::written_since_fence(std::span<const Reg> registers) const {
  return std::ranges::any_of(registers, [&](Reg reg) { return slots_[reg.slot].fences_at_write == fences_; });
}

void RegisterShadow::report_in_flight(const Slot& slot, Actor actor, bool is_write) {
  log_.report(HazardKind::kRace, actor, Actor{slot.mma_pc, actor.cta_rank, actor.warp}, [&] {
    return fmt::format("this {} {} of a wgmma that no wgmma.wait_group has waited for yet",
                       is_write ? "writes" : "reads",
                       slot.written_by > retired_ ? "an accumulator register" : "a register of the A operand");
  });
}

}  // namespace fmha::sim
