#pragma once

#include "abi/types.hpp"

namespace fmha::abi {

/// The coordinates of a TMA box that ends, or begins, at a row that only the kernel knows.
///
/// A load gives zeros, and a store skips, wherever a box leaves its tensor. A clipping map therefore has two dimensions
/// with the stride of a row: `row`, whose size is that of one box, and `origin`, which slides it along the buffer.
/// The unwanted rows of the box are pushed out of the first, and the second makes up for the shift. The map's base
/// lies one box before the buffer, so that no origin is negative.
struct ClippedBox {
  i32 row;
  i32 origin;

  /// For `rows` rows from the buffer's row `first` on, of which only [begin, end) are wanted. It can clip one side:
  /// `begin` must be at most 0, or `end` at least `rows`.
  static constexpr ClippedBox of(i32 first, i32 rows, i32 begin, i32 end) {
    const i32 row = begin > 0 ? -least(begin, rows) : rows - least(greatest(end, 0), rows);
    return {row, first + rows - row};
  }

  static constexpr i64 origins(i64 buffer_rows, i32 rows) { return buffer_rows + 2 * rows; }
};

}  // namespace fmha::abi
