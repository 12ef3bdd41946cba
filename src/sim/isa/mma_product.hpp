#pragma once

#include <span>

#include "sim/isa/mma_loads.hpp"

namespace fmha::sim {

/// A warp's 16 rows of C or D. Register 4j + 2r + c of lane l holds row l / 4 + 8r and column 8j + 2(l % 4) + c; with
/// `.f16`, c is a half of register 2j + r.
struct Accumulator {
  static constexpr int kRows = 16;

  std::span<const Reg> registers;
  SumType type = SumType::kFloat;

  bool is_half() const { return type == SumType::kHalfFloat; }
};

/// Takes the type of D or C; `saturates` says that the instruction has `.satfinite`.
SumType take_sum_type(Decoder& decoder, bool saturates);

/// D = A B + C, where a C with no registers is zero. Sums of floats are in fp32, in the order of k.
void multiply_accumulate(Warp& warp, const MmaOperand& a, const MmaOperand& b, Accumulator c, Accumulator d);

/// What a sample does in place of an MMA.
void clear(Warp& warp, Accumulator d);

}  // namespace fmha::sim
