#include "prediction/code/machine_code.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "core/error.hpp"
#include "prediction/code/cubin.hpp"

namespace fmha::prediction {
namespace {

/// A wait usually stands between braces, and then ptxas gives it the line of the last instruction before them.
uint32_t next_wait(std::span<const PtxInstruction> ptx, uint32_t pc) {
  const auto found = std::ranges::find_if(ptx.subspan(pc), &PtxInstruction::awaits_mbarrier);
  return found == ptx.end() ? kUnknownPc : static_cast<uint32_t>(found - ptx.begin());
}

}  // namespace

MachineCode read_machine_code(std::string_view cubin, std::string_view entry, int arch,
                              std::vector<PtxInstruction> ptx) {
  const CubinKernel kernel = read_kernel(cubin, entry);
  if (kernel.ptx_lines.empty()) throw InputError("the cubin of '{}' has no line information", entry);
  std::unordered_map<int, uint32_t> pc_of_line;
  for (uint32_t pc = 0; pc < ptx.size(); ++pc) pc_of_line.emplace(ptx[pc].line, pc);

  MachineCode code{.ptx = std::move(ptx), .registers = kernel.registers};
  for (size_t i = 0; i < kernel.ptx_lines.size(); ++i) {
    std::array<uint64_t, 2> words{};
    std::memcpy(words.data(), &kernel.code[i * kInstructionBytes], kInstructionBytes);
    SassInstruction& instruction = code.instructions.emplace_back(decode_sass(words[0], words[1], arch));
    if (instruction.op == Op::kLocalLoad || instruction.op == Op::kLocalStore)
      code.local_bytes = std::max(code.local_bytes, instruction.jump + 4 * instruction.count);
    if (const auto found = pc_of_line.find(kernel.ptx_lines[i]); found != pc_of_line.end())
      instruction.pc = instruction.op == Op::kMbarrierWait ? next_wait(code.ptx, found->second) : found->second;
  }
  code.instructions.emplace_back();
  return code;
}

}  // namespace fmha::prediction
