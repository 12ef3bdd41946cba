#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <limits>
#include <span>

namespace fmha::sim {

/// The bytes of each row that a dense instruction sums over.
inline constexpr int kDepthBytes = 32;

/// What a tensor core keeps its sums as.
enum class SumType : uint8_t { kFloat, kHalfFloat, kS32, kSaturatedS32 };

constexpr bool is_integer(SumType type) { return type >= SumType::kS32; }

/// `products` is exact: 32 products of bytes need no more than 21 bits.
inline uint32_t add_to_integer_sum(uint32_t sum, float products, SumType type) {
  using Limits = std::numeric_limits<int32_t>;
  const int64_t total = static_cast<int32_t>(sum) + static_cast<int64_t>(products);
  return static_cast<uint32_t>(type == SumType::kS32 ? total
                                                     : std::clamp<int64_t>(total, Limits::min(), Limits::max()));
}

/// The A or B of one tensor-core instruction, widened to floats. A row is an index along M for A, and along N for B.
struct MmaOperand {
  static constexpr int kMaxRows = 256;
  /// An instruction with a larger K runs as several slices of this depth.
  static constexpr int kMaxDepth = 32;

  MmaOperand(int row_count, int depth_count) : rows(row_count), depth(depth_count) {}

  void reset(int row_count, int depth_count) {
    rows = row_count;
    depth = depth_count;
    undefined_rows.reset();
  }
  float& at(int k, int row) { return values[k * rows + row]; }
  float at(int k, int row) const { return values[k * rows + row]; }
  /// Sets `count` rows from `row` on to those of `from` that start at `first`.
  void copy_rows(int row, const MmaOperand& from, int first, int count) {
    for (int k = 0; k < depth; ++k) std::copy_n(&from.values[k * from.rows + first], count, &at(k, row));
    for (int i = 0; i < count; ++i)
      if (from.undefined_rows[first + i]) set_undefined(row + i, from.origin_pc);
  }
  void set_undefined(int row, uint32_t pc) {
    undefined_rows.set(row);
    origin_pc = pc;
  }
  void negate() {
    for (float& value : std::span(values).first(static_cast<size_t>(rows) * depth)) value = -value;
  }

  int rows;
  int depth;
  std::bitset<kMaxRows> undefined_rows;
  uint32_t origin_pc = 0;
  alignas(32) std::array<float, kMaxRows * kMaxDepth> values;  ///< left unset, as it is large
};

}  // namespace fmha::sim
