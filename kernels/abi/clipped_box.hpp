#pragma once

#include "abi/arithmetic.hpp"

namespace fmha::abi {

/// The coordinates of a TMA box that ends, or begins, at a row that only the kernel knows.
///
/// A load gives zeros, and a store skips, wherever a box leaves its tensor. A clipping map therefore has two dimensions
/// that step through the rows: `row`, whose size is that of one box, and `origin`, which slides it along the buffer.
/// The unwanted rows of the box are pushed out of the first, and the second makes up for the shift. That can take it
/// a box before the buffer, where no coordinate reaches: so a store's map begins there, and a load's is WrappedHeads.
struct ClippedBox {
  i32 row;
  i32 origin;  ///< a row of the buffer, from -rows on

  /// For `rows` rows from the buffer's row `first` on, of which only [begin, end) are wanted. It can clip one side:
  /// `begin` must be at most 0, or `end` at least `rows`.
  static constexpr ClippedBox of(i32 first, i32 rows, i32 begin, i32 end) {
    const i32 row = begin > 0 ? -min(begin, rows) : rows - min(max(end, 0), rows);
    return {row, first - row};
  }

  /// One past the largest origin.
  static constexpr i64 origin_end(i64 buffer_rows, i32 rows) { return buffer_rows + rows; }
};

/// Two dimensions that reach any head of any row, from before the map's base too.
///
/// A load's map must begin in its buffer, as TMA reads the base when a box starts outside the tensor. So the first
/// dimension, whose coordinate is always kBias, takes the address round 2^64 to kBias heads before the base. The second
/// counts heads from there.
struct WrappedHeads {
  static constexpr int kBiasLog2 = 30;
  static constexpr i32 kBias = 1 << kBiasLog2;

  static constexpr i64 wrap_stride(i64 head_bytes) { return (i64{1} << (64 - kBiasLog2)) - head_bytes; }
  static constexpr i32 index_of(i32 row, i32 heads, i32 head) { return kBias + row * heads + head; }
};

}  // namespace fmha::abi
