#pragma once

#include "abi/sm100.hpp"

namespace fmha::abi {

/// What sm100-mxfp8 adds to the six-warp pipeline's shared and tensor memory.
///
/// Scales come in tiles of 128 rows by 4 blocks of 32 elements. In tensor memory a tile takes four columns, and each
/// quarter of the lanes has a copy of it.
struct Mxfp8Layout {
  static constexpr int kTileRows = 128;
  static constexpr int kTileBlocks = 4;
  static constexpr int kTileBytes = kTileRows * kTileBlocks;
  static constexpr int kTileColumns = 4;
  static constexpr int kMaxTiles = 2;  ///< of one operand, at head dim 256

  // An fp8 P leaves half of its columns free.
  static constexpr int kQScalesColumn = PipelineLayout::kProbsColumn + kUmmaKeys / 4;
  static constexpr int kKScalesColumn = kQScalesColumn + kMaxTiles * kTileColumns;
  static constexpr int kVScalesColumn = kKScalesColumn + kMaxTiles * kTileColumns;
  static constexpr int kPScalesColumn = kVScalesColumn + kMaxTiles * kTileColumns;
  static_assert(kPScalesColumn + kTileColumns <= PipelineLayout::kOutputColumn);

  PipelineLayout pipeline;

  /// For 128 queries or keys. Those of Q and K lie side by side, and V's one above the other.
  constexpr int qk_tiles() const { return ceil_div(pipeline.q().steps(), kTileBlocks); }
  constexpr int v_tiles() const { return ceil_div(pipeline.operands.hdv, kTileRows); }

  constexpr int p_scales_offset() const { return align_up(pipeline.shared_bytes(), Panels::kRowBytes); }
  constexpr int q_scales_offset() const { return p_scales_offset() + kTileBytes; }
  constexpr int k_scales_offset(int stage) const { return q_scales_offset() + (1 + stage) * qk_tiles() * kTileBytes; }
  constexpr int v_scales_offset(int stage) const {
    return k_scales_offset(pipeline.stages) + stage * v_tiles() * kTileBytes;
  }
  constexpr int shared_bytes() const { return v_scales_offset(pipeline.stages); }
};

struct Mxfp8Params {
  SixWarpParams attention;
  // A row is a tile of scales.
  GlobalTensor q_scales;
  GlobalTensor k_scales;
  GlobalTensor v_scales;
  i32 key_tiles;  ///< in all of a head's keys
};

}  // namespace fmha::abi
