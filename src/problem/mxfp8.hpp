#pragma once

#include <cstdint>
#include <vector>

#include "core/math.hpp"
#include "problem/problem.hpp"

// The scales of MXFP8 attention, as cuDNN and FlashAttention-4 take them. docs/problems.md draws a tile.

namespace fmha {

/// The elements that share a scale. They run along the sum of their MMA: columns of Q and K, but keys of V.
inline constexpr int64_t kMxBlock = 32;

/// The scales of Q, K or V. Each head's are a matrix with a column for each block, cut into tiles.
struct MxScales {
  static constexpr int64_t kTileRows = 128;
  static constexpr int64_t kTileBlocks = 4;
  static constexpr int64_t kTileBytes = kTileRows * kTileBlocks;

  /// `tensor` is 'q', 'k' or 'v'.
  MxScales(const Problem& problem, char tensor)
      : is_v(tensor == 'v'),
        batch(problem.batch),
        heads(tensor == 'q' ? problem.heads : problem.kv_heads),
        rows(is_v            ? problem.hdv
             : tensor == 'q' ? problem.sq
                             : problem.sk),
        blocks(ceil_div(is_v ? problem.sk : problem.hd, kMxBlock)) {}

  /// In files and on the host: the tensor's own shape, with blocks in place of the dimension that they run along.
  std::vector<int64_t> dense_shape() const { return {batch, is_v ? blocks : rows, heads, is_v ? rows : blocks}; }
  int64_t dense_index(int64_t batch_index, int64_t head, int64_t row, int64_t block) const {
    return is_v ? ((batch_index * blocks + block) * heads + head) * rows + row
                : ((batch_index * rows + row) * heads + head) * blocks + block;
  }

  int64_t tiles_per_head() const { return ceil_div(rows, kTileRows) * ceil_div(blocks, kTileBlocks); }
  /// On a device, among the bytes of one head.
  int64_t tiled_offset(int64_t row, int64_t block) const {
    const int64_t tile = row / kTileRows * ceil_div(blocks, kTileBlocks) + block / kTileBlocks;
    return tile * kTileBytes + row % 32 * 16 + row % kTileRows / 32 * kTileBlocks + block % kTileBlocks;
  }

  bool is_v;
  int64_t batch;
  int64_t heads;
  int64_t rows;
  int64_t blocks;
};

}  // namespace fmha
