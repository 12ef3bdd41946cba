#pragma once

#include "attention/fragment.cuh"
#include "ptx/mma.cuh"
#include "ptx/wgmma.cuh"
#include "sm90/prefill/shared.cuh"

namespace fmha::prefill {

using Scores = Registers<float, kConfig.tile_n / 2>;
using Probs = Probabilities<kConfig.tile_n / 2>;
using Output = Registers<float, kConfig.o_columns() / 2>;

/// A consumer's slab of Q. Its first `q_steps` steps move to registers, which spares shared-memory bandwidth.
class Queries {
 public:
  FMHA_DEVICE Queries(Shared shared, int consumer) : slab_(shared.q(consumer)), ring_(shared.q_ring(consumer)) {}

  FMHA_DEVICE void acquire(int warp) {
    ring_.wait_full();
    const int row = warp * QuadLayout::kWarpRows + lane_index() % 16;
#pragma unroll
    for (int step = 0; step < kConfig.q_steps; ++step)
      held_[step] = ldmatrix(slab_ + kConfig.q().offset(row, step * Config::kStepDepth + lane_index() / 16 * 8));
  }

  /// Call both: the buffer is released by whichever is the last to need it.
  FMHA_DEVICE void after_first_product() {
    if constexpr (kAllHeld) release();
  }
  FMHA_DEVICE void after_last_product() {
    if constexpr (!kAllHeld) release();
  }

  FMHA_DEVICE void skip() {
    ring_.wait_full();
    release();
  }

  /// Issues scores = Q K^T as one batch.
  FMHA_DEVICE void multiply(Scores& scores, WgmmaDescriptor keys) const {
    const WgmmaDescriptor slab = WgmmaDescriptor::k_major(slab_);
#pragma unroll
    for (int step = 0; step < kConfig.qk_steps(); ++step) {
      const int column = step * Config::kStepDepth;
      const WgmmaDescriptor b = keys.advanced(kConfig.k().column_offset(column));
      if (step < kConfig.q_steps)
        wgmma<kConfig.element, Major::kK>(scores, held_[step], b, step > 0);
      else
        wgmma<kConfig.element, Major::kK>(scores, slab.advanced(kConfig.q().column_offset(column)), b, step > 0);
    }
    wgmma_commit();
  }

 private:
  static constexpr bool kAllHeld = kConfig.q_steps == kConfig.qk_steps();

  FMHA_DEVICE void release() {
    __syncwarp();
    ring_.release();
  }

  SharedAddress slab_;
  Ring<1> ring_;
  Registers<Words4, greatest(kConfig.q_steps, 1)> held_;
};

FMHA_DEVICE WgmmaDescriptor keys_in(Shared shared, const KvRing& ring) {
  return WgmmaDescriptor::k_major(shared.k()).advanced(ring.stage() * kConfig.k().bytes());
}

/// Issues output (+)= P V as one batch.
FMHA_DEVICE void multiply_values(Output& output, const Probs& probs, Shared shared, const KvRing& ring,
                                 bool accumulate) {
  constexpr Panels kV = kConfig.v();
  constexpr Major kMajor = kConfig.v_transposed ? Major::kK : Major::kMn;
  const WgmmaDescriptor first_stage = kMajor == Major::kK ? WgmmaDescriptor::k_major(shared.v())
                                                          : WgmmaDescriptor::mn_major(shared.v(), kV.panel_bytes());
  const WgmmaDescriptor values = first_stage.advanced(ring.stage() * kV.bytes());
#pragma unroll
  for (int step = 0; step < kConfig.tile_n / Config::kStepDepth; ++step) {
    const int key = step * Config::kStepDepth;
    const int offset = kMajor == Major::kK ? kV.column_offset(key) : key * Panels::kRowBytes;
    wgmma<kConfig.element, kMajor>(output, probs[step], values.advanced(offset), accumulate || step > 0);
  }
  wgmma_commit();
}

}  // namespace fmha::prefill
