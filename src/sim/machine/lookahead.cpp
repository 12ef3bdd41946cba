#include "sim/machine/lookahead.hpp"

#include <algorithm>
#include <vector>

namespace fmha::sim {
namespace {

/// Whether `holds(instruction, uses)` for one of the next few, where `uses` says that it depends on the result at `pc`.
bool any_soon_after(const Program& program, uint32_t pc, const std::function<bool(const Instruction&, bool)>& holds) {
  constexpr uint32_t kWindow = 24;
  std::vector<uint32_t> derived = program.instructions[pc].flow.destinations;
  for (size_t at = pc + 1; at < std::min<size_t>(pc + kWindow, program.instructions.size()); ++at) {
    const Instruction& next = program.instructions[at];
    const bool uses = std::ranges::find_first_of(next.flow.sources, derived) != next.flow.sources.end();
    if (holds(next, uses)) return true;
    for (const uint32_t slot : next.flow.destinations) {
      if (!next.guard) std::erase(derived, slot);
      if (uses) derived.push_back(slot);
    }
  }
  return false;
}

bool compares(const Instruction& instruction) { return instruction.mnemonic.starts_with("setp"); }

bool is_atomic(const Instruction& instruction, std::string_view operation) {
  const std::string_view mnemonic = instruction.mnemonic;
  return (mnemonic.starts_with("atom.") || mnemonic.starts_with("red.")) &&
         mnemonic.find(operation) != std::string_view::npos;
}

bool is_atomic_extreme(const Instruction& instruction) {
  return is_atomic(instruction, ".max") || is_atomic(instruction, ".min");
}

}  // namespace

Reach reach_from(const Program& program, uint32_t pc, const std::function<bool(uint32_t)>& is_goal) {
  std::vector<bool> seen(program.instructions.size());
  bool meets_goal = false;
  bool meets_exit = false;
  for (std::vector<uint32_t> ahead{pc}; !ahead.empty();) {
    const uint32_t next = ahead.back();
    ahead.pop_back();
    meets_exit |= next >= seen.size();
    if (next >= seen.size() || seen[next]) continue;
    seen[next] = true;
    if (is_goal(next)) {
      meets_goal = true;
      continue;
    }
    const Instruction& instruction = program.instructions[next];
    ahead.insert(ahead.end(), instruction.targets.begin(), instruction.targets.end());
    if (instruction.falls_through || instruction.guard) ahead.push_back(next + 1);
  }
  return !meets_goal ? Reach::kNever : meets_exit ? Reach::kMaybe : Reach::kAlways;
}

std::optional<uint64_t> literal_at(const Program& program, uint32_t pc, Reg operand) {
  for (const Constant& constant : program.constants)
    if (constant.reg.slot == operand.slot)
      return constant.base == nullptr ? std::optional(constant.value) : std::nullopt;
  while (pc-- > 0) {
    const DataFlow& flow = program.instructions[pc].flow;
    if (std::ranges::count(flow.destinations, operand.slot) == 0) continue;
    if (!flow.is_copy || flow.destinations.size() != 1) break;
    return literal_at(program, pc, {flow.sources.front()});
  }
  return std::nullopt;
}

bool is_result_used(const Program& program, uint32_t pc) {
  const size_t count = program.instructions.size();
  const std::vector<uint32_t>& results = program.instructions[pc].flow.destinations;
  for (size_t step = 1; step <= count && !results.empty(); ++step) {
    const Instruction& next = program.instructions[(pc + step) % count];
    if (std::ranges::find_first_of(next.flow.sources, results) != next.flow.sources.end()) return true;
    if (!next.guard && next.flow.destinations == results && !next.flow.is_copy) break;
  }
  return false;
}

bool is_polling(const Program& program, uint32_t pc) {
  if (program.instructions[pc].mnemonic.find(".acquire") != std::string::npos) return true;
  return any_soon_after(program, pc, [](const Instruction& next, bool uses) { return uses && compares(next); });
}

bool is_conditional_atomic(const Program& program, uint32_t pc) {
  return is_atomic(program.instructions[pc], ".cas") || is_atomic_extreme(program.instructions[pc]);
}

bool is_guess_for_atomic(const Program& program, uint32_t pc) {
  bool was_compared = false;
  return any_soon_after(program, pc, [&](const Instruction& next, bool uses) {
    was_compared = was_compared || (uses && compares(next));
    return (uses && is_atomic(next, ".cas")) || (was_compared && is_atomic_extreme(next));
  });
}

}  // namespace fmha::sim
