#pragma once

#include "sm100/latent/shared.cuh"

// The two warps in which one thread issues MMAs.

namespace fmha::sm100::latent {

/// S = Q K^T.
FMHA_DEVICE void issue_scores(TmemAddress scores, SharedAddress q, SharedAddress k) {
  constexpr auto kShape = InstructionDescriptor::of(kMmaElement, kSide, kSide, Major::kK);
#pragma unroll
  for (int step = 0; step < kConfig.q().steps(); ++step)
    umma_folded(scores, step_along_rows(MatrixDescriptor::k_major(q), kConfig.q(), step),
                step_along_rows(MatrixDescriptor::k_major(k), kConfig.k(), step), kShape, step > 0);
}

/// O = P V, plus O if `accumulate`. Under shared KV, V is K's own panels read the other way.
FMHA_DEVICE void issue_values(TmemAddress output, SharedAddress p, SharedAddress v, bool accumulate) {
  constexpr Panels kV = kConfig.v();
  constexpr auto kShape = InstructionDescriptor::of(kMmaElement, kSide, kConfig.span_columns(), Major::kMn);
#pragma unroll
  for (int column = 0; column < kOperands.o_columns(); column += kConfig.span_columns()) {
    const auto span = MatrixDescriptor::mn_major(v + kV.column_offset(column), kV.panel_bytes());
#pragma unroll
    for (int step = 0; step < kConfig.p().steps(); ++step)
      umma_folded(output.column(column / Config::kHalves),
                  step_along_rows(MatrixDescriptor::k_major(p), kConfig.p(), step),
                  span.advanced(step * Panels::kStepColumns * Panels::kRowBytes), kShape, accumulate || step > 0);
  }
}

FMHA_DEVICE void multiply_keys(const Params& params, Shared shared, TmemAddress tmem) {
  Ring<1> queries = shared.q_ring();
  StageRing stages = shared.stage_ring(), scores = shared.scores_ring();
  for_each_item(params, [&](const Item& item) {
    if (!elect_one()) return;
    queries.wait_full();
#pragma unroll 1
    for (int kv_tile = item.kv_tiles.begin; kv_tile < item.kv_tiles.end;
         ++kv_tile, stages.advance(), scores.advance()) {
      stages.wait_full();
      tcgen05_fence_after_sync();
      issue_scores(tmem.column(kConfig.scores_column(stages.stage())), shared.queries(), shared.keys(stages));
      umma_commit(scores.full());
    }
    umma_commit(queries.empty());
    queries.advance();
  });
}

FMHA_DEVICE void multiply_values(const Params& params, Shared shared, TmemAddress tmem) {
  StageRing stages = shared.stage_ring();
  Handover probs_full = shared.probs_full();
  for_each_item(params, [&](const Item& item) {
    if (!elect_one()) return;
#pragma unroll 1
    for (int kv_tile = item.kv_tiles.begin; kv_tile < item.kv_tiles.end; ++kv_tile, stages.advance()) {
      stages.wait_full();
      probs_full.take();
      issue_values(tmem, shared.probs(), shared.values(stages), kv_tile > item.kv_tiles.begin);
      umma_commit(stages.empty());
      shared.output_full().give_after_mmas();
    }
  });
}

}  // namespace fmha::sm100::latent
