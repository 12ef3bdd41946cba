#pragma once

#include "abi/sm90_prefill.hpp"
#include "attention/logits.cuh"
#include "attention/prefill/shared.cuh"
#include "ptx/mma.cuh"
#include "ptx/wgmma.cuh"

namespace fmha::prefill {

__device__ constexpr Sm90PrefillConfig kConfig{.layout = kLayout,
                                               .q_steps = FMHA_Q_STEPS,
                                               .late_steps = FMHA_LATE_STEPS,
                                               .staged_panels = FMHA_STAGED_PANELS,
                                               .poly_eighths = FMHA_POLY_EIGHTHS,
                                               .turns = FMHA_TURNS,
                                               .run_blocks = FMHA_RUN_BLOCKS,
                                               .merges_apart = FMHA_MERGE_LAUNCH};

static_assert(kLayout.subtile_rows == Sm90PrefillConfig::kSubtileRows, "a Q subtile is the M of one wgmma");
static_assert(kLayout.stages >= 2, "a consumer holds one KV tile's V while it waits for the next");
static_assert(kLayout.tile_n % kOperands.step_keys() == 0, "P V takes whole steps");
static_assert(kConfig.late_steps < kConfig.value_steps(), "each batch of wgmma must hold at least one step");
static_assert(kConfig.q_steps <= kLayout.q().steps() && kConfig.staging().columns <= kOperands.o_columns());
static_assert(kLayout.packed_v == (kElement == Element::kE4m3), "wgmma cannot transpose fp8");

using Scores = Registers<float, kLayout.tile_n / 2>;
using Probs = Probabilities<kLayout.tile_n / 2, kElement>;
using Output = Registers<float, kConfig.o_columns() / 2>;
using Totals = PerRow<QuadLayout, RowTotal>;

/// A consumer's Q subtile. Its first `q_steps` steps move to registers, which spares shared-memory bandwidth.
class Queries {
 public:
  FMHA_DEVICE Queries(Shared shared, int consumer) : subtile_(shared.q(consumer)), ring_(shared.q_ring(consumer)) {}

  FMHA_DEVICE void acquire(int warp) {
    ring_.wait_full();
    const int row = warp * QuadLayout::kWarpRows + lane_index() % 16;
#pragma unroll
    for (int step = 0; step < kConfig.q_steps; ++step)
      held_[step] = ldmatrix(subtile_ + kLayout.q().offset(row, step * Operands::kStepDepth + lane_index() / 16 * 8));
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
  FMHA_DEVICE void multiply(Scores& scores, MatrixDescriptor keys) const {
    const MatrixDescriptor subtile = MatrixDescriptor::k_major(subtile_);
#pragma unroll
    for (int step = 0; step < kLayout.q().steps(); ++step) {
      const MatrixDescriptor b = step_along_rows(keys, kLayout.k(), step);
      if (step < kConfig.q_steps)
        wgmma<kElement, Major::kK>(scores, held_[step], b, step > 0);
      else
        wgmma<kElement, Major::kK>(scores, step_along_rows(subtile, kLayout.q(), step), b, step > 0);
    }
    wgmma_commit();
  }

 private:
  static constexpr bool kAllHeld = kConfig.q_steps == kLayout.q().steps();

  FMHA_DEVICE void release() {
    __syncwarp();
    ring_.release();
  }

  SharedAddress subtile_;
  Ring<1> ring_;
  Registers<Words4, max(kConfig.q_steps, 1)> held_;
};

FMHA_DEVICE MatrixDescriptor keys_in(Shared shared, const KvRing& ring) {
  return MatrixDescriptor::k_major(shared.k()).advanced(ring.stage() * kLayout.k().bytes());
}

constexpr int kValueSteps = kConfig.value_steps();

/// Issues some steps of output (+)= P V as one batch.
template <int kBegin = 0, int kEnd = kValueSteps>
FMHA_DEVICE void multiply_values(Output& output, const Probs& probs, Shared shared, const KvRing& ring,
                                 bool accumulate) {
  constexpr Panels kV = kLayout.v();
  const MatrixDescriptor start = kLayout.packed_v
                                     ? MatrixDescriptor::of_strips(shared.v(), kLayout.packed().strip_bytes())
                                     : describe_values(shared.v(), kV);
  const MatrixDescriptor values = start.advanced(ring.stage() * kV.bytes());
#pragma unroll
  for (int step = kBegin; step < kEnd; ++step) {
    const MatrixDescriptor b =
        kLayout.packed_v ? values.advanced(step * (kV.bytes() / kValueSteps)) : step_along_keys(values, kV, step);
    wgmma<kElement, kLayout.packed_v ? Major::kK : kMajorOfV>(output, probs[step], b, accumulate || step > 0);
  }
  wgmma_commit();
}

}  // namespace fmha::prefill
