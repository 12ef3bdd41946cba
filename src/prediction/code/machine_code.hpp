#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "prediction/code/sass.hpp"

namespace fmha::prediction {

/// What the model must know of a PTX instruction. Its index is its `pc`.
struct PtxInstruction {
  int line = 0;
  uint32_t block = 0;  ///< the `pc` of the first instruction of its basic block
  bool awaits_mbarrier = false;
  bool branches = false;
};

/// A kernel as ptxas assembled it, with each instruction traced back to the PTX.
struct MachineCode {
  /// The last is not the kernel's: it carries the events for which no instruction was found.
  std::vector<SassInstruction> instructions;
  std::vector<PtxInstruction> ptx;
  int registers = 0;
  int local_bytes = 0;  ///< of one thread, which are mostly spilled registers

  uint32_t stand_in() const { return static_cast<uint32_t>(instructions.size() - 1); }
};

/// Throws InputError if the cubin is damaged, or has no line information.
MachineCode read_machine_code(std::string_view cubin, std::string_view entry, int arch,
                              std::vector<PtxInstruction> ptx);

}  // namespace fmha::prediction
