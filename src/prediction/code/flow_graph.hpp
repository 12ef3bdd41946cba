#pragma once

#include <cstdint>
#include <vector>

#include "prediction/code/machine_code.hpp"

namespace fmha::prediction {

/// A basic block of machine code.
struct SassBlock {
  uint32_t first = 0;
  uint32_t end = 0;
  std::vector<uint32_t> successors;
  bool may_exit = false;
};

/// In the order of their addresses.
std::vector<SassBlock> find_blocks(const MachineCode& code);

}  // namespace fmha::prediction
