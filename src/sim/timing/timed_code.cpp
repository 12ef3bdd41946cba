#include "sim/timing/timed_code.hpp"

#include <string_view>
#include <unordered_map>

#include "device/compile/assembler.hpp"

namespace fmha::sim {
namespace {

TimedCode::Role timed_role(std::string_view mnemonic) {
  using enum TimedCode::Role;
  const auto has = [&](std::string_view part) { return mnemonic.find(part) != std::string_view::npos; };
  if (mnemonic.starts_with("tcgen05.")) return kTmem;
  if (mnemonic.starts_with("cp.async.mbarrier")) return kCopyArrive;
  if (mnemonic.starts_with("cp.reduce.")) return kBulkSum;
  if (mnemonic.starts_with("cp.async.c")) return has(".ca") ? kL1Copy : kL2Copy;
  if (has(".async")) return kAsync;
  return has(".cg") || has(".cv") ? kL2Access : kPlain;
}

std::vector<TimedCode::Note> notes_on(const Program& program) {
  std::vector<TimedCode::Note> notes;
  std::unordered_map<int, uint32_t> first_on_line;
  for (uint32_t pc = 0; const Instruction& instruction : program.instructions)
    notes.push_back(
        {first_on_line.emplace(instruction.ptx_line, pc++).first->second, timed_role(instruction.mnemonic), false});
  notes.front().leads_block = true;
  for (size_t pc = 0; pc < notes.size(); ++pc) {
    for (const uint32_t target : program.instructions[pc].targets) {
      if (target < notes.size()) notes[target].leads_block = true;
      if (pc + 1 < notes.size()) notes[pc + 1].leads_block = true;
    }
  }
  return notes;
}

prediction::MachineCode machine_code_of(const Program& program, int arch, const std::vector<TimedCode::Note>& notes) {
  const AssembledKernel kernel =
      program.cubin.empty() ? assemble(*program.ptx, program.entry, arch) : AssembledKernel{program.cubin};
  std::vector<prediction::PtxInstruction> outline;
  for (size_t pc = 0; pc < notes.size(); ++pc) {
    const Instruction& instruction = program.instructions[pc];
    const std::string_view name = instruction.mnemonic;
    outline.push_back({instruction.ptx_line + kernel.line_offset,
                       notes[pc].leads_block ? notes[pc].pc : outline.back().block,
                       name.starts_with("mbarrier.try_wait") || name.starts_with("mbarrier.test_wait"),
                       !instruction.targets.empty()});
  }
  return prediction::read_machine_code(kernel.cubin, program.entry, arch, std::move(outline));
}

}  // namespace

TimedCode::TimedCode(const Program& program, int arch)
    : notes(notes_on(program)),
      machine_code(std::make_shared<prediction::MachineCode>(machine_code_of(program, arch, notes))),
      aligner(*machine_code) {}

}  // namespace fmha::sim
