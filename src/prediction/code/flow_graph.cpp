#include "prediction/code/flow_graph.hpp"

#include <numeric>
#include <optional>

namespace fmha::prediction {
namespace {

bool ends_block(Op op) { return op >= Op::kBranch; }

std::optional<uint32_t> target_of(const MachineCode& code, uint32_t index) {
  const SassInstruction& instruction = code.instructions[index];
  const int64_t target = int64_t{index} + 1 + instruction.jump;
  const bool jumps = instruction.op == Op::kBranch || instruction.op == Op::kCall;
  return jumps && target >= 0 && target < code.stand_in() ? std::optional<uint32_t>(target) : std::nullopt;
}

}  // namespace

std::vector<SassBlock> find_blocks(const MachineCode& code) {
  std::vector<bool> leads(code.instructions.size());
  leads[0] = true;
  for (uint32_t i = 0; i < code.stand_in(); ++i) {
    if (ends_block(code.instructions[i].op)) leads[i + 1] = true;
    if (const std::optional<uint32_t> target = target_of(code, i)) leads[*target] = true;
  }
  std::vector<SassBlock> blocks;
  std::vector<uint32_t> block_of, after_calls;
  for (uint32_t i = 0; i < code.stand_in(); ++i) {
    if (leads[i]) blocks.push_back({.first = i});
    blocks.back().end = i + 1;
    block_of.push_back(static_cast<uint32_t>(blocks.size() - 1));
    if (i > 0 && code.instructions[i - 1].op == Op::kCall) after_calls.push_back(block_of.back());
  }

  for (SassBlock& block : blocks) {
    const SassInstruction& last = code.instructions[block.end - 1];
    block.may_exit = last.op == Op::kExit;
    if (last.op == Op::kReturn) block.successors = after_calls;
    if (last.op == Op::kIndirectBranch) {  // its table lies in constant memory
      block.successors.resize(blocks.size());
      std::iota(block.successors.begin(), block.successors.end(), 0);
    }
    if (const std::optional<uint32_t> target = target_of(code, block.end - 1))
      block.successors.push_back(block_of[*target]);
    if ((!ends_block(last.op) || last.is_conditional) && block.end < code.stand_in())
      block.successors.push_back(block_of[block.end]);
  }
  return blocks;
}

}  // namespace fmha::prediction
