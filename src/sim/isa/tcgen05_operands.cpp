#include "sim/isa/tcgen05_operands.hpp"

#include <algorithm>

#include "core/math.hpp"
#include "sim/isa/mma_elements.hpp"

namespace fmha::sim {
namespace {

constexpr int kBand = TensorMemory::kBandLanes;
constexpr int kCellBits = 32;
constexpr int kGroupBits = 4;

template <int kRun>
void place_column(const BandReader& band, const TensorMemory::Column& column,
                  const std::array<float, kBand * kRun>& values, int k, MmaOperand& a) {
  const uint32_t quarter = band.lane / kWarpSize;
  for (int i = 0; i < kRun; ++i)
    for (int row = 0; row < kBand; ++row) a.at(k + i, row) = values[row * kRun + i];
  for (const int row : EachLane(column.taints[quarter].any() >> band.lane % kWarpSize & ((1U << kBand) - 1)))
    a.set_undefined(row, column.origin_pc(quarter, band.access.actor.pc));
}

/// Some bits of a cell, which say something about one row of an operand.
struct CellField {
  uint32_t lane;
  uint32_t column;
  uint32_t first_bit;

  uint32_t read(const BandReader& band, int row, MmaOperand& operand) const {
    const TensorMemory::Column& cells = band.memory.column(column);
    const uint32_t quarter = lane / kWarpSize;
    if (has_lane(first_bit < kCellBits / 2 ? cells.taints[quarter].low : cells.taints[quarter].high,
                 static_cast<int>(lane % kWarpSize)))
      operand.set_undefined(row, cells.origin_pc(quarter, band.access.actor.pc));
    return cells.cells[lane] >> first_bit;
  }
};

/// For 16- and 32-bit elements, a cell has four groups of a row and then the same four of the row 8 below.
CellField metadata_group_of(const BandReader& band, SparseMetadata metadata, uint32_t row, uint32_t group) {
  if (metadata.element_bits <= 8) return {band.lane + row, metadata.column + group / 8, group % 8 * kGroupBits};
  return {band.lane + group / 4 * 8 + row % 8, metadata.column, (row / 8 * 4 + group % 4) * kGroupBits};
}

}  // namespace

void load_band(const BandReader& band, uint32_t column, const Type& type, MmaOperand& a) {
  band.memory.read({band.lane, column}, a.depth * stored_bits(type) / kCellBits, band.access);
  if (type.count == 2) {
    constexpr int kRun = 8;
    for (int k = 0; k < a.depth; k += kRun) {
      const TensorMemory::Column& cells = band.memory.column(column + k / kRun);
      place_column<kRun>(band, cells, widened_e2m1<kBand * kRun>(&cells.cells[band.lane]), k, a);
    }
    return;
  }
  with_widener(type, [&]<class Element>(Element, const auto& widen) {
    constexpr int kRun = sizeof(uint32_t) / sizeof(Element);
    for (int k = 0; k < a.depth; k += kRun) {
      const TensorMemory::Column& cells = band.memory.column(column + k / kRun);
      place_column<kRun>(band, cells, widened<Element, kBand * kRun>(&cells.cells[band.lane], widen), k, a);
    }
  });
}

void expand_sparse_band(const BandReader& band, SparseMetadata metadata, const MmaOperand& stored, int first_k,
                        MmaOperand& a) {
  band.memory.read({band.lane, metadata.column}, metadata.element_bits <= 8 ? 2 : 1, band.access);
  // A group has two indices of two bits. Each places a pair of 4-bit elements, half of a tf32, or else one element.
  const int kept = metadata.element_bits == 4 ? 4 : metadata.element_bits == 32 ? 1 : 2;
  a.undefined_rows = stored.undefined_rows;
  a.origin_pc = stored.origin_pc;
  std::fill_n(a.values.begin(), a.rows * a.depth, 0.0F);
  for (int row = 0; row < kBand; ++row) {
    for (int k = 0; k < a.depth; k += 2 * kept) {
      const uint32_t group =
          metadata_group_of(band, metadata, row, (first_k + k) / (2 * kept)).read(band, row, a) & 0xf;
      const std::array<uint32_t, 2> indices{group % 4, group / 4};
      const bool is_valid = kept == 1 ? group == 0b0100 || group == 0b1110 : indices[0] != indices[1];
      for (int i = 0; i < kept; ++i) {
        const float value = stored.at(((first_k + k) / 2 + i) % stored.depth, row);
        const int place = static_cast<int>(indices[2 * i / kept]) * kept / 2 + (kept == 4 ? i % 2 : 0);
        a.at(k + place, row) = value;
        // Rows of padding have zeros for both their elements and their metadata.
        if (!is_valid && value != 0) a.set_undefined(row, band.access.actor.pc);
      }
    }
  }
}

void scale_rows(const BandReader& band, const BlockScales& scales, int first_row, int first_k, MmaOperand& operand) {
  constexpr int kRowsInTile = 128;
  const uint32_t quarter_lane = band.lane / kWarpSize * kWarpSize;
  const int run = std::min(scales.block, operand.depth);
  for (int k = 0; k < operand.depth; k += run) {
    const uint32_t byte = scales.first_byte + (first_k + k) / scales.block;
    const uint32_t column = scales.column + byte / 4 * (round_up(scales.rows, kRowsInTile) / kWarpSize);
    const uint32_t first = first_row / kWarpSize;
    band.memory.read({band.lane, column + first}, ceil_div(first_row + operand.rows, kWarpSize) - first, band.access);
    std::array<float, MmaOperand::kMaxRows> factors;
    for (int row = 0; row < operand.rows; ++row) {
      const uint32_t index = first_row + row;
      const CellField field{quarter_lane + index % kWarpSize, column + index / kWarpSize, byte % 4 * 8};
      factors[row] = scale_value(scales.format, field.read(band, row, operand));
    }
    for (int i = k; i < k + run; ++i)
      for (int row = 0; row < operand.rows; ++row) operand.at(i, row) *= factors[row];
  }
}

}  // namespace fmha::sim
