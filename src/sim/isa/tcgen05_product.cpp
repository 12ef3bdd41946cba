#include "sim/isa/tcgen05_product.hpp"

#include <cstring>

#include "sim/numerics/float_format.hpp"
#include "sim/numerics/vector_code.hpp"

namespace fmha::sim {
namespace {

constexpr int kBand = TensorMemory::kBandLanes;
constexpr LaneMask kBandMask = (1U << kBand) - 1;
constexpr int kColumnsAtOnce = 4;

using HalfBand = float __attribute__((vector_size(kBand / 2 * sizeof(float))));
using Band = std::array<float, kBand>;
using Tile = std::array<Band, kColumnsAtOnce>;

void add_product(Tile& tile, const float* a, int a_rows, const float* b, int b_rows, int depth) {
  std::array<HalfBand, 2 * kColumnsAtOnce> sums;
#pragma GCC unroll 8
  for (size_t i = 0; i < sums.size(); ++i) std::memcpy(&sums[i], &tile[i / 2][i % 2 * kBand / 2], sizeof(HalfBand));
  for (int k = 0; k < depth; ++k, a += a_rows, b += b_rows) {
    HalfBand upper;
    HalfBand lower;
    std::memcpy(&upper, a, sizeof upper);
    std::memcpy(&lower, a + kBand / 2, sizeof lower);
#pragma GCC unroll 4
    for (int n = 0; n < kColumnsAtOnce; ++n) {
      sums[2 * n] += upper * b[n];
      sums[2 * n + 1] += lower * b[n];
    }
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < sums.size(); ++i) std::memcpy(&tile[i / 2][i % 2 * kBand / 2], &sums[i], sizeof(HalfBand));
}

void read_cells(const uint32_t* cells, const Accumulation& how, Band& values) {
  if (!how.adds_d || is_integer(how.type))
    values.fill(0);
  else if (how.type == SumType::kHalfFloat)
    for (int i = 0; i < kBand; ++i) values[i] = half_to_float(static_cast<uint16_t>(cells[i])) * how.scale;
  else
    for (int i = 0; i < kBand; ++i) values[i] = std::bit_cast<float>(cells[i]) * how.scale;
}

void write_cells(const Band& values, const Accumulation& how, uint32_t* cells) {
  if (how.type == SumType::kFloat && how.kept_lanes == 0) {
    std::memcpy(cells, values.data(), sizeof values);
    return;
  }
  for (const int i : EachLane(~how.kept_lanes & kBandMask)) {
    if (is_integer(how.type))
      cells[i] = add_to_integer_sum(how.adds_d ? cells[i] : 0, values[i], how.type);
    else
      cells[i] = how.type == SumType::kHalfFloat ? float_to_half(values[i]) : std::bit_cast<uint32_t>(values[i]);
  }
}

void spread_undefined(TensorMemory& memory, TmemAddress corner, OperandRows a, OperandRows b, const Accumulation& how) {
  const uint32_t quarter = corner.lane / kWarpSize;
  const uint32_t shift = corner.lane % kWarpSize;
  LaneMask undefined_rows = 0;
  for (int row = 0; row < kBand; ++row)
    undefined_rows |= a.operand.undefined_rows[a.first + row] ? lane_bit(row) << shift : 0;
  const LaneMask written = (~how.kept_lanes & kBandMask) << shift;

  for (int n = 0; n < b.count; ++n) {
    TensorMemory::Column& column = memory.column(corner.column + n);
    const LaneMask carried = how.adds_d ? column.taints[quarter].low & written : 0;
    const bool b_is_undefined = b.operand.undefined_rows[b.first + n];
    const uint32_t origin_pc =
        carried != 0 ? column.origin_pc(quarter, how.pc) : (b_is_undefined ? b : a).operand.origin_pc;
    column.set_taint(quarter, written, Taint::whole(carried | (b_is_undefined ? kAllLanes : undefined_rows)),
                     origin_pc);
  }
}

}  // namespace

void multiply_into_band(TensorMemory& memory, TmemAddress corner, OperandRows a, OperandRows b,
                        const Accumulation& how) {
  spread_undefined(memory, corner, a, b, how);
  run_vectorised([&] {
    for (int n = 0; n < b.count; n += kColumnsAtOnce) {
      const auto cells = [&](int i) { return &memory.column(corner.column + n + i).cells[corner.lane]; };
      Tile tile;
      for (int i = 0; i < kColumnsAtOnce; ++i) read_cells(cells(i), how, tile[i]);
      add_product(tile, &a.operand.values[a.first], a.operand.rows, &b.operand.values[b.first + n], b.operand.rows,
                  a.operand.depth);
      for (int i = 0; i < kColumnsAtOnce; ++i) write_cells(tile[i], how, cells(i));
    }
  });
}

}  // namespace fmha::sim
