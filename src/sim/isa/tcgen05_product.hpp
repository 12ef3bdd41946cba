#pragma once

#include <cstdint>

#include "sim/machine/tensor_memory.hpp"
#include "sim/numerics/mma_operand.hpp"

namespace fmha::sim {

/// Some rows of an operand.
struct OperandRows {
  const MmaOperand& operand;
  int first;
  int count;
};

/// How a `tcgen05.mma` treats what D held.
struct Accumulation {
  bool adds_d = false;
  float scale = 1;
  SumType type = SumType::kFloat;
  uint32_t kept_lanes = 0;  ///< of the band: they are not written
  uint32_t pc = 0;
};

/// D = A B + D on the band of tensor memory at `corner`: a lane for each of A's 16 rows, and a column for each of B's.
void multiply_into_band(TensorMemory& memory, TmemAddress corner, OperandRows a, OperandRows b,
                        const Accumulation& how);

}  // namespace fmha::sim
