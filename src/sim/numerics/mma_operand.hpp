#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <span>

namespace fmha::sim {

/// Every dense instruction sums over at most this many bytes of each row.
inline constexpr int kDepthBytes = 32;

/// The A or B of one tensor-core instruction, widened to floats. A row is an index along M for A, and along N for B.
struct MmaOperand {
  static constexpr int kMaxRows = 256;

  MmaOperand(int row_count, int depth_count) : rows(row_count), depth(depth_count) {}

  void reset(int row_count, int depth_count) {
    rows = row_count;
    depth = depth_count;
    undefined_rows.reset();
  }
  float& at(int k, int row) { return values[k * rows + row]; }
  void negate() {
    for (float& value : std::span(values).first(static_cast<size_t>(rows) * depth)) value = -value;
  }

  int rows;
  int depth;
  std::bitset<kMaxRows> undefined_rows;
  uint32_t origin_pc = 0;
  alignas(32) std::array<float, kMaxRows * kDepthBytes> values;  ///< left unset, as it is large
};

}  // namespace fmha::sim
