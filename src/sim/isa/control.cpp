// Control flow, and instructions that steer the hardware without touching data.
#include "sim/isa/control.hpp"

#include <algorithm>

#include "sim/isa/instruction_set.hpp"
#include "sim/machine/cluster.hpp"

namespace fmha::sim {
namespace {

void jump(Warp& warp, LaneMask lanes, uint32_t target) {
  if (lanes == warp.paths.current().lanes)
    warp.paths.current().pc = target;
  else
    warp.paths.split(lanes, target, warp.instruction().join_pc);
}

void decode_bra(Decoder& decoder) {
  decoder.take("uni");
  emit_branch(decoder, decoder.label(decoder.take_operand()));
}

void decode_brx(Decoder& decoder) {
  decoder.take("uni");
  const Reg index = decoder.source(kB32);
  const std::vector<ptx::Statement>& statements = decoder.frame.function.statements;
  const uint32_t list = decoder.label(decoder.take_operand());
  if (list >= statements.size() || statements[list].opcode != ".branchtargets")
    throw Refusal("it needs a .branchtargets list");
  for (const ptx::Operand& target : statements[list].operands)
    decoder.instruction.targets.push_back(decoder.label(target));
  decoder.instruction.falls_through = false;

  decoder.emit([index](Warp& warp) {
    const std::vector<uint32_t>& targets = warp.instruction().targets;
    const Lanes<uint32_t>& choices = warp.registers.words(index);
    ++warp.paths.current().pc;
    for (LaneMask left = warp.active(); left != 0;) {
      const uint32_t choice = choices[first_lane(left)];
      if (choice >= targets.size())
        throw KernelFault(HazardKind::kOutOfBounds, "index {} among {} branch targets", choice, targets.size());
      LaneMask lanes = 0;
      for (const int lane : EachLane(left)) lanes |= choices[lane] == choice ? lane_bit(lane) : 0;
      jump(warp, lanes, targets[choice]);
      left &= ~lanes;
    }
    return Step::kStay;
  });
}

void decode_exit(Decoder& decoder) {
  decoder.instruction.targets = {kNoPc};
  decoder.instruction.falls_through = false;
  decoder.emit([](Warp& warp) {
    warp.paths.exit(warp.active());
    if (warp.exited()) warp.cta.on_exit(warp);
    warp.cluster.note_progress();
    return Step::kStay;
  });
}

void decode_ret(Decoder& decoder) {
  decoder.take("uni");
  const ptx::Function& function = decoder.frame.function;
  if (function.is_entry) return decode_exit(decoder);
  emit_branch(decoder, static_cast<uint32_t>(function.statements.size()));
}

void decode_trap(Decoder& decoder) {
  decoder.instruction.falls_through = false;
  decoder.emit([](Warp&) { throw KernelFault(HazardKind::kTrap, "the kernel executed a trap"); });
}

/// A warp takes registers from the CTA's pool, and waits until others have given up enough.
void decode_setmaxnreg(Decoder& decoder) {
  constexpr uint64_t kFewest = 24;
  constexpr uint64_t kMost = 256;
  const bool increases = decoder.require_one_of({"inc", "dec"}) == 0;
  decoder.ignore({"sync", "aligned", "u32"});
  const uint64_t count = decoder.immediate();
  if (count < kFewest || count > kMost || count % 8 != 0)
    throw Refusal("its count must be a multiple of 8 from {} to {}", kFewest, kMost);
  decoder.instruction.collective = Collective{};
  decoder.emit([increases, wanted = static_cast<int>(count)](Warp& warp) {
    uint32_t& spare = warp.cta.spare_registers;
    const int more = wanted - warp.register_budget;
    if (warp.cluster.grid.program.honours_setmaxnreg && (increases ? more < 0 : more > 0))
      throw KernelFault(HazardKind::kBarrierMisuse, "setmaxnreg.{} to {} registers in a warp that has {}: use .{}",
                        increases ? "inc" : "dec", wanted, warp.register_budget, increases ? "dec" : "inc");
    if (more > static_cast<int>(spare)) {
      warp.sleep({warp.cta.register_transfers, [=, &spare] {
                    return Stall{fmt::format("for {} more registers a thread, but the block has {} left for it: the "
                                             "setmaxnreg counts add up to more than it was launched with",
                                             more, spare),
                                 Stall::Blame::kWrongCount};
                  }});
      return Step::kStay;
    }
    spare -= more;
    ++warp.cta.register_transfers;
    warp.register_budget = wanted;
    return Step::kNext;
  });
}

void decode_pmevent(Decoder& decoder) {
  const uint64_t event = decoder.immediate();
  if (event >= PmEvent::kCount) throw Refusal("there is no event {}", event);
  decoder.emit([event](Warp& warp) { warp.emit(PmEvent{event}); });
}

void decode_hint(Decoder& decoder) { decoder.emit_nothing(); }

constexpr auto kControlForms = std::to_array<Form>({
    {"bra", decode_bra},
    {"brx.idx", decode_brx},
    {".branchtargets", decode_hint},
    {"ret", decode_ret},
    {"exit", decode_exit},
    {"trap", decode_trap},
    {"brkpt", decode_trap},
    {"setmaxnreg", decode_setmaxnreg, &ArchSpec::has_sm90_ptx},
    {"pmevent", decode_pmevent},
    {"nanosleep", decode_hint},
    {"prefetch", decode_hint},
    {"prefetchu", decode_hint},
    {"applypriority", decode_hint},
});

}  // namespace

std::span<const Form> control_forms() { return kControlForms; }

void emit_branch(Decoder& decoder, uint32_t statement) {
  decoder.instruction.targets = {statement};
  decoder.instruction.falls_through = false;
  decoder.emit([](Warp& warp) {
    ++warp.paths.current().pc;
    jump(warp, warp.active(), warp.instruction().targets[0]);
    return Step::kStay;
  });
}

}  // namespace fmha::sim
