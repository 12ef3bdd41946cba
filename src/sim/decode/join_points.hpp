#pragma once

#include <span>

#include "sim/machine/program.hpp"

namespace fmha::sim {

/// Sets each instruction's `join_pc` to its immediate post-dominator: the first one that every way on must pass.
void find_join_points(std::span<Instruction> instructions);

}  // namespace fmha::sim
