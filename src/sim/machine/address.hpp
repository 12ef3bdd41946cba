#pragma once

#include <cstdint>

#include "sim/machine/warp.hpp"
#include "sim/ptx/types.hpp"

namespace fmha::sim {

/// The operand `[base + offset]`, in the state space that its instruction names.
struct Address {
  Reg base;
  uint64_t offset = 0;
  Space space = Space::kGeneric;

  uint64_t of(const Warp& warp, int lane) const {
    const uint64_t sum = warp.registers.get(base, lane) + offset;
    return base.wide ? sum : static_cast<uint32_t>(sum);
  }
};

}  // namespace fmha::sim
