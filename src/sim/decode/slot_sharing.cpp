#include "sim/decode/slot_sharing.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <utility>

namespace fmha::sim {
namespace {

/// For each instruction, how many branch targets lie up to it. Where two counts are equal, nothing jumps in between.
std::vector<uint32_t> count_targets(const Program& program) {
  std::vector<uint32_t> counts(program.instructions.size() + 1);
  for (const Instruction& instruction : program.instructions)
    for (const uint32_t target : instruction.targets)
      if (target != kNoPc) counts[target] = 1;
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  return counts;
}

/// The slots whose shadow outlives their last use: those that an MMA may hold, and copies, which inherit that state.
std::vector<bool> slots_held_by_mmas(const Program& program) {
  std::vector<bool> held(program.slots);
  for (const Reg reg : program.accumulators) held[reg.slot] = true;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.flow.is_copy)
      for (const uint32_t slot : instruction.flow.destinations) held[slot] = true;
    for (const Reg reg : instruction.lent) held[reg.slot] = true;
  }
  return held;
}

bool always_overwrites(const Instruction& instruction, Reg reg) {
  return !instruction.guard && std::ranges::count(instruction.flow.destinations, reg.slot) > 0 &&
         std::ranges::count(instruction.flow.sources, reg.slot) == 0;
}

}  // namespace

std::vector<uint32_t> share_slots(const Program& program, std::span<const RegisterUse> uses) {
  const std::vector<uint32_t> targets = count_targets(program);
  const std::vector<bool> held = slots_held_by_mmas(program);
  std::vector<uint32_t> slots(uses.size());
  uint32_t end = 0;
  const auto fresh = [&end](Reg reg) { return std::exchange(end, end + (reg.wide ? 2 : 1)); };

  std::vector<size_t> temporaries;  // by their first instruction, as `uses` are
  for (size_t i = 0; i < uses.size(); ++i) {
    const auto& [reg, first_pc, last_pc] = uses[i];
    if (first_pc != kNoPc && targets[first_pc] == targets[last_pc] && !held[reg.slot] &&
        always_overwrites(program.instructions[first_pc], reg))
      temporaries.push_back(i);
    else
      slots[i] = fresh(reg);
  }

  std::array<std::multimap<uint32_t, uint32_t>, 2> by_last_pc;  // narrow and wide slots
  for (const size_t i : temporaries) {
    auto& taken = by_last_pc.at(uses[i].reg.wide ? 1 : 0);
    const bool has_free = !taken.empty() && taken.begin()->first < uses[i].first_pc;
    slots[i] = has_free ? taken.extract(taken.begin()).mapped() : fresh(uses[i].reg);
    taken.emplace(uses[i].last_pc, slots[i]);
  }
  return slots;
}

}  // namespace fmha::sim
