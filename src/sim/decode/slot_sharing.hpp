#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sim/machine/program.hpp"

namespace fmha::sim {

/// A register of a program in which each has its own slot, and the first and last instructions that name it.
struct RegisterUse {
  Reg reg;
  uint32_t first_pc = kNoPc;  ///< stays so for a register that must keep its slot, such as a constant
  uint32_t last_pc = 0;
};

/// A slot for each register, such that short-lived ones take turns in the same slots. PTX names thousands of
/// temporaries, and without this they would fill most of the memory of every CTA that is under way. Registers that keep
/// their own slots stay in order, side by side.
std::vector<uint32_t> share_slots(const Program& program, std::span<const RegisterUse> uses);

}  // namespace fmha::sim
