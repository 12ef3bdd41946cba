#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "prediction/code/alignment.hpp"
#include "sim/machine/program.hpp"

namespace fmha::sim {

/// A kernel beside its machine code.
struct TimedCode {
  /// What an instruction's events mean, where those of several instructions look alike.
  enum class Role : uint8_t { kPlain, kL2Access, kL1Copy, kL2Copy, kCopyArrive, kAsync, kBulkSum, kTmem };

  struct Note {
    uint32_t pc;  ///< a function that is inlined twice has the first copy's
    Role role;
    bool leads_block;
  };

  /// Assembles the PTX if it came without a cubin. Throws Error if there is no machine code to be had.
  TimedCode(const Program& program, int arch);

  std::vector<Note> notes;  ///< by `pc`
  std::shared_ptr<const prediction::MachineCode> machine_code;
  prediction::Aligner aligner;
};

}  // namespace fmha::sim
