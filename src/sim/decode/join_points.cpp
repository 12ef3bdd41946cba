#include "sim/decode/join_points.hpp"

#include <utility>
#include <vector>

namespace fmha::sim {
namespace {

/// Edges by node. The last node is the exit.
using Graph = std::vector<std::vector<uint32_t>>;

Graph successors_of(std::span<const Instruction> instructions) {
  const auto exit = static_cast<uint32_t>(instructions.size());
  Graph successors(exit + 1);
  for (uint32_t pc = 0; pc < exit; ++pc) {
    for (const uint32_t target : instructions[pc].targets) successors[pc].push_back(target == kNoPc ? exit : target);
    if (instructions[pc].falls_through || instructions[pc].guard) successors[pc].push_back(pc + 1);
  }
  return successors;
}

/// The nodes that reach the exit, in post-order of a walk backwards from it.
std::vector<uint32_t> backward_post_order(const Graph& successors) {
  Graph unvisited(successors.size());
  for (uint32_t node = 0; node < successors.size(); ++node)
    for (const uint32_t next : successors[node]) unvisited[next].push_back(node);

  std::vector<uint32_t> order;
  std::vector<bool> seen(successors.size());
  std::vector<uint32_t> stack{static_cast<uint32_t>(successors.size() - 1)};
  while (!stack.empty()) {
    std::vector<uint32_t>& predecessors = unvisited[stack.back()];
    if (predecessors.empty()) {
      order.push_back(stack.back());
      stack.pop_back();
      continue;
    }
    if (!seen[predecessors.back()]) stack.push_back(predecessors.back());
    seen[predecessors.back()] = true;
    predecessors.pop_back();
  }
  return order;
}

}  // namespace

// The dominator algorithm of Cooper, Harvey and Kennedy, on the reversed graph.
void find_join_points(std::span<Instruction> instructions) {
  const Graph successors = successors_of(instructions);
  const std::vector<uint32_t> order = backward_post_order(successors);
  std::vector<size_t> rank(successors.size());
  for (size_t i = 0; i < order.size(); ++i) rank[order[i]] = i;

  const uint32_t exit = order.back();
  std::vector<uint32_t> dominator(successors.size(), kNoPc);
  dominator[exit] = exit;
  const auto common_dominator = [&](uint32_t a, uint32_t b) {
    while (a != b) {
      if (rank[a] > rank[b]) std::swap(a, b);
      a = dominator[a];
    }
    return a;
  };

  for (bool changed = true; std::exchange(changed, false);) {
    for (auto node = order.rbegin() + 1; node != order.rend(); ++node) {
      uint32_t best = kNoPc;
      for (const uint32_t next : successors[*node])
        if (dominator[next] != kNoPc) best = best == kNoPc ? next : common_dominator(best, next);
      changed |= std::exchange(dominator[*node], best) != best;
    }
  }
  for (uint32_t pc = 0; pc < exit; ++pc) instructions[pc].join_pc = dominator[pc] == exit ? kNoPc : dominator[pc];
}

}  // namespace fmha::sim
