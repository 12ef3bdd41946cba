#include "sim/isa/mma_product.hpp"

#include <cstring>

#include "sim/numerics/vector_code.hpp"

namespace fmha::sim {
namespace {

constexpr int kSide = 8;
constexpr int kQuad = 4;

using Row = float __attribute__((vector_size(kSide * sizeof(float))));

/// An 8x8 tile as two registers hold it: its even columns, and its odd ones.
struct Tile {
  std::array<Row, kQuad> even;
  std::array<Row, kQuad> odd;
};

Tile read_tile(const Warp& warp, const Accumulator& from, size_t index) {
  std::array<Lanes<float>, 2> columns{};
  if (from.is_half() && !from.registers.empty()) {
    for (int lane = 0; lane < kWarpSize; ++lane)
      for (int half = 0; half < 2; ++half)
        columns[half][lane] = half_to_float(warp.registers.words(from.registers[index])[lane] >> 16 * half);
  } else if (!from.registers.empty()) {
    columns = {warp.read<float>(from.registers[2 * index]), warp.read<float>(from.registers[2 * index + 1])};
  }
  return std::bit_cast<Tile>(columns);
}

void write_tile(Warp& warp, const Accumulator& to, size_t index, const Tile& tile) {
  if (to.is_half()) {
    const auto columns = std::bit_cast<std::array<Lanes<float>, 2>>(tile);
    for (int lane = 0; lane < kWarpSize; ++lane)
      warp.registers.words(to.registers[index])[lane] =
          float_to_half(columns[0][lane]) | float_to_half(columns[1][lane]) << 16;
  } else {
    std::memcpy(warp.registers.words(to.registers[2 * index]).data(), &tile.even, sizeof tile.even);
    std::memcpy(warp.registers.words(to.registers[2 * index + 1]).data(), &tile.odd, sizeof tile.odd);
  }
}

void add_product(Tile& tile, const float* a, const float* b, int b_rows, int depth) {
  std::array<Row, kSide> rows;
#pragma GCC unroll 4
  for (int i = 0; i < kQuad; ++i) {
    rows[2 * i] = __builtin_shufflevector(tile.even[i], tile.odd[i], 0, 8, 1, 9, 2, 10, 3, 11);
    rows[2 * i + 1] = __builtin_shufflevector(tile.even[i], tile.odd[i], 4, 12, 5, 13, 6, 14, 7, 15);
  }
  for (int k = 0; k < depth; ++k, a += Accumulator::kRows, b += b_rows) {
    Row columns;
    std::memcpy(&columns, b, sizeof columns);
#pragma GCC unroll 8
    for (int row = 0; row < kSide; ++row) rows[row] += a[row] * columns;
  }
#pragma GCC unroll 4
  for (int i = 0; i < kQuad; ++i) {
    tile.even[i] = __builtin_shufflevector(rows[2 * i], rows[2 * i + 1], 0, 2, 4, 6, 8, 10, 12, 14);
    tile.odd[i] = __builtin_shufflevector(rows[2 * i], rows[2 * i + 1], 1, 3, 5, 7, 9, 11, 13, 15);
  }
}

void add_integers(Warp& warp, const Tile& products, const Accumulator& c, const Accumulator& d, size_t index) {
  const auto columns = std::bit_cast<std::array<Lanes<float>, 2>>(products);
  for (size_t odd = 0; odd < columns.size(); ++odd) {
    Lanes<uint32_t> sums = c.registers.empty() ? Lanes<uint32_t>{} : warp.registers.words(c.registers[2 * index + odd]);
    for (int lane = 0; lane < kWarpSize; ++lane)
      sums[lane] = add_to_integer_sum(sums[lane], columns[odd][lane], d.type);
    warp.registers.words(d.registers[2 * index + odd]) = sums;
  }
}

/// Zero times undefined is undefined: it may be NaN.
void spread_undefined(Warp& warp, const MmaOperand& a, const MmaOperand& b, const Accumulator& c,
                      const Accumulator& d) {
  const bool operands_defined = a.undefined_rows.none() && b.undefined_rows.none();
  if (operands_defined && c.registers.data() == d.registers.data()) return;
  for (size_t i = 0; i < d.registers.size(); ++i) {
    const size_t tile = d.is_half() ? i : i / 2;
    Taint fresh;
    for (const int lane : EachLane(operands_defined ? 0 : kAllLanes)) {
      const auto is_undefined = [&](size_t odd) {
        const bool undefined = a.undefined_rows[tile % 2 * kSide + lane / kQuad] ||
                               b.undefined_rows[tile / 2 * kSide + lane % kQuad * 2 + odd];
        return undefined ? lane_bit(lane) : 0;
      };
      fresh = fresh | (d.is_half() ? Taint{is_undefined(0), is_undefined(1)} : Taint::whole(is_undefined(i % 2)));
    }
    const Reg from = c.registers.empty() ? d.registers[i] : c.registers[i];
    const Taint carried = c.registers.empty() ? Taint{} : warp.shadow.taint(from);
    const uint32_t carried_origin = warp.shadow.origin_pc(from);
    warp.shadow.clear(d.registers[i]);
    warp.shadow.mark(d.registers[i], fresh, a.undefined_rows.any() ? a.origin_pc : b.origin_pc);
    warp.shadow.mark(d.registers[i], carried, carried_origin);
  }
}

}  // namespace

SumType take_sum_type(Decoder& decoder, bool saturates) {
  const Type type = decoder.take_type();
  if (type.name == "s32") return saturates ? SumType::kSaturatedS32 : SumType::kS32;
  if (saturates || (type != kF32 && type.name != "f16")) throw Refusal("it is not modelled for sums of .{}", type.name);
  return type == kF32 ? SumType::kFloat : SumType::kHalfFloat;
}

void multiply_accumulate(Warp& warp, const MmaOperand& a, const MmaOperand& b, Accumulator c, Accumulator d) {
  spread_undefined(warp, a, b, c, d);
  run_vectorised([&] {
    for (size_t index = 0; index < static_cast<size_t>(2 * b.rows / kSide); ++index) {
      Tile tile = read_tile(warp, is_integer(d.type) ? Accumulator{} : c, index);
      add_product(tile, &a.values[index % 2 * kSide], &b.values[index / 2 * kSide], b.rows, a.depth);
      is_integer(d.type) ? add_integers(warp, tile, c, d, index) : write_tile(warp, d, index, tile);
    }
  });
}

void clear(Warp& warp, Accumulator d) {
  for (const Reg reg : d.registers) warp.registers.words(reg).fill(0);
}

}  // namespace fmha::sim
