#pragma once

#include "sm100/prefill/buffers.cuh"

namespace fmha::prefill {

/// One CTA's share of a KV tile in shared memory: panels of `rows` rows, one after the other.
struct StageShape {
  int rows;
  int row_bytes;
  int panels;

  constexpr int panel_bytes() const { return rows * row_bytes; }
  constexpr int bytes() const { return panels * panel_bytes(); }

  static constexpr StageShape of(Panels matrix) { return {matrix.rows, Panels::kRowBytes, matrix.count()}; }
};

constexpr Panels kTransposedV{kConfig.o_columns() / kLayout.cluster, kOperands.panel_columns(kUmmaKeys)};
constexpr int kValueRowBytes = kConfig.has_narrow_v() ? Config::kNarrowRowBytes : Panels::kRowBytes;

/// A pair divides K by keys, and V by columns.
__device__ constexpr StageShape kKeyStage = StageShape::of(kConfig.k());
__device__ constexpr StageShape kValueStage =
    kOperands.v_transposed ? StageShape::of(kTransposedV)
                           : StageShape{kUmmaKeys, kValueRowBytes, kConfig.value_bytes() / kValueRowBytes};
static_assert(kValueStage.bytes() == kConfig.v_bytes());

FMHA_DEVICE MatrixDescriptor describe_value_stage(SharedAddress stage) {
  return kOperands.v_transposed ? MatrixDescriptor::k_major(stage)
                                : MatrixDescriptor::mn_major(stage, kValueStage.panel_bytes());
}

/// The descriptor of V for the MMA that starts at `key`.
FMHA_DEVICE u64 values_from(MatrixDescriptor stage, int key) {
  constexpr Panels kV = kTransposedV;
  if constexpr (kOperands.v_transposed) return step_along_rows(stage, kV, key / kOperands.step_keys()).umma_bits();
  const MatrixDescriptor values = stage.advanced(key * kValueRowBytes);
  return kConfig.has_narrow_v() ? values.narrow_umma_bits() : values.umma_bits();
}

}  // namespace fmha::prefill
