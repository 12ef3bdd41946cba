#pragma once

#include "sim/isa/mma_product.hpp"
#include "sim/machine/mma_values.hpp"

/// Copies of what an MMA reads and writes, which are made only for an observer that asks.
namespace fmha::sim {

bool is_mma_watched(const Warp& warp);

/// Copies `count` rows of a slice, from `first` on, to `corner` of `to`.
void copy_slice(const MmaOperand& slice, int first, int count, MatrixCorner corner, FloatMatrix& to);

/// An A or B in registers, from its slices along K.
MmaMatrix in_registers(std::span<const Reg> registers, const Type& type, std::span<const MmaOperand> slices);
MmaMatrix in_shared_memory(MatrixDescriptor descriptor, bool mn_major, const Type& type, const MmaOperand& operand);

Type type_of(SumType type);
float sum_value(uint32_t bits, SumType type);

/// Zeros if it has no registers.
FloatMatrix read_accumulator(const Warp& warp, Accumulator accumulator, int columns);

/// Completes `values` with a D in registers, and emits them.
void emit_values(Warp& warp, MmaValues values, Accumulator d);

}  // namespace fmha::sim
