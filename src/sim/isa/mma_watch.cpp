#include "sim/isa/mma_watch.hpp"

#include <algorithm>

#include "sim/machine/cluster.hpp"

namespace fmha::sim {

bool is_mma_watched(const Warp& warp) {
  return std::ranges::any_of(warp.cluster.observers, [&](const Observer* one) { return one->wants_mma_values(warp); });
}

void copy_slice(const MmaOperand& slice, int first, int count, MatrixCorner corner, FloatMatrix& to) {
  for (int row = 0; row < count; ++row)
    for (int k = 0; k < slice.depth; ++k) to.at(corner.row + row, corner.k + k) = slice.at(k, first + row);
}

MmaMatrix in_registers(std::span<const Reg> registers, const Type& type, std::span<const MmaOperand> slices) {
  const MmaOperand& first = slices.front();
  MmaMatrix matrix{
      .type = type, .registers = registers, .values = {first.rows, first.depth * static_cast<int>(slices.size())}};
  for (int i = 0; i < std::ssize(slices); ++i)
    copy_slice(slices[i], 0, first.rows, {0, i * first.depth}, matrix.values);
  return matrix;
}

MmaMatrix in_shared_memory(MatrixDescriptor descriptor, bool mn_major, const Type& type, const MmaOperand& operand) {
  MmaMatrix matrix = in_registers({}, type, {&operand, 1});
  matrix.place = MmaMatrix::Place::kShared;
  matrix.descriptor = descriptor;
  matrix.mn_major = mn_major;
  return matrix;
}

Type type_of(SumType type) {
  return type_named(is_integer(type) ? "s32" : type == SumType::kHalfFloat ? "f16" : "f32").value();
}

float sum_value(uint32_t bits, SumType type) {
  if (is_integer(type)) return static_cast<float>(static_cast<int32_t>(bits));
  return type == SumType::kHalfFloat ? half_to_float(static_cast<uint16_t>(bits)) : std::bit_cast<float>(bits);
}

FloatMatrix read_accumulator(const Warp& warp, Accumulator accumulator, int columns) {
  FloatMatrix matrix(Accumulator::kRows, columns);
  if (accumulator.registers.empty()) return matrix;
  for (int row = 0; row < matrix.rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      const int tile = column / 8 * 2 + row / 8;
      const int odd = column % 2;
      const Reg reg = accumulator.registers[accumulator.is_half() ? tile : 2 * tile + odd];
      const uint32_t word = warp.registers.words(reg)[row % 8 * 4 + column % 8 / 2];
      matrix.at(row, column) = sum_value(accumulator.is_half() ? word >> 16 * odd : word, accumulator.type);
    }
  }
  return matrix;
}

void emit_values(Warp& warp, MmaValues values, Accumulator d) {
  values.cta = &warp.cta;
  values.d = {.type = type_of(d.type),
              .registers = d.registers,
              .first_row = values.a.first_row,
              .values = read_accumulator(warp, d, values.b.values.rows)};
  warp.emit(MmaExecuted{values});
}

}  // namespace fmha::sim
