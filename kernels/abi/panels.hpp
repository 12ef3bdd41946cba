#pragma once

#include "abi/types.hpp"

namespace fmha::abi {

/// A 16-bit matrix in shared memory as TMA writes it and the tensor cores read it: panels of 64 columns, one after
/// the other, each with rows of 128 bytes under the 128-byte swizzle. Two fp8 values count as one column.
struct Panels {
  static constexpr int kColumns = 64;
  static constexpr int kStepColumns = 16;
  static constexpr int kRowBytes = kColumns * kElementBytes;
  static constexpr int kSwizzleRows = 8;
  static constexpr int kAlignmentBytes = kSwizzleRows * kRowBytes;

  int rows;
  int columns;

  constexpr int count() const { return divide_up(columns, kColumns); }
  /// The MMA instructions that a sum along a row takes.
  constexpr int steps() const { return divide_up(columns, kStepColumns); }
  constexpr int panel_bytes() const { return rows * kRowBytes; }
  constexpr int bytes() const { return count() * panel_bytes(); }

  /// Where a column starts in row 0, which the swizzle leaves in place.
  constexpr int column_offset(int column) const {
    return column / kColumns * panel_bytes() + column % kColumns * kElementBytes;
  }
  constexpr int offset(int row, int column) const {
    constexpr int kChunkBytes = 16;
    return row * kRowBytes + (column_offset(column) ^ (row % kSwizzleRows * kChunkBytes));
  }
};

}  // namespace fmha::abi
