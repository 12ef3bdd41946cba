#pragma once

#include "sm100/decode/items.cuh"

// The two warps in which one thread issues MMAs. With one for both, a P V would queue behind the wait for the next
// keys.

namespace fmha::sm100::decode {

constexpr int kSlotSteps = Config::kSpanColumns / Operands::kStepDepth;
constexpr int kStepTmemColumns = Config::kSlotColumns / kSlotSteps;

/// Where the A operand of one of the products comes from: a stage, or under widening the slots of tensor memory.
template <bool kOfValues>
class Feed {
 public:
  FMHA_DEVICE Feed(Shared shared, TmemAddress tmem)
      : shared_(shared), tmem_(tmem), stages_(shared.stage_ring(kOfValues)), slots_(shared.slot_ring<kOfValues>()) {}

  /// Waits for the start of the next KV tile.
  FMHA_DEVICE void wait() const { kConfig.widens() ? slots_.wait_full() : stages_.wait_full(); }

  /// Calls `issue(span, a)` in one lane for each span of that KV tile, and then commits to `done` too.
  template <int kSpans, class Issue>
  FMHA_DEVICE void consume(Mbarrier done, Issue issue) {
    if constexpr (kConfig.widens()) {
#pragma unroll
      for (int span = 0; span < kSpans; ++span, slots_.advance()) {
        if (span > 0) slots_.wait_full();
        tcgen05_fence_after_sync();
        if (elect_one()) {
          issue(span, tmem_.column(kConfig.slot_column(kOfValues, slots_.stage())));
          umma_commit(slots_.empty());
          if (span == kSpans - 1) umma_commit(done);
        }
        __syncwarp();
      }
    } else {
      tcgen05_fence_after_sync();
      if (elect_one()) {
#pragma unroll
        for (int span = 0; span < kSpans; ++span) issue(span, shared_.stage(kOfValues, stages_.stage()));
        umma_commit(stages_.empty());
        umma_commit(done);
      }
      __syncwarp();
      stages_.advance();
    }
  }

 private:
  Shared shared_;
  TmemAddress tmem_;
  StageRing stages_;
  SlotRing<kOfValues> slots_;
};

FMHA_DEVICE TmemAddress keys_step(TmemAddress slot, int step) {
  return slot.column(step % kSlotSteps * kStepTmemColumns);
}
FMHA_DEVICE MatrixDescriptor keys_step(SharedAddress stage, int step) {
  return step_along_rows(MatrixDescriptor::k_major(stage), kOperands.k(kConfig.tile_n), step);
}

FMHA_DEVICE TmemAddress values_step(TmemAddress slot, int /*span*/, int step) {
  return slot.column(step * kStepTmemColumns);
}
FMHA_DEVICE MatrixDescriptor values_step(SharedAddress stage, int span, int step) {
  constexpr Panels kV = kOperands.v(kConfig.tile_n);
  const int column = span * Config::kSpanColumns;
  const int offset =
      kOperands.v_transposed ? column * Panels::kRowBytes : kV.column_offset(kOperands.panel_columns(column));
  return step_along_keys(describe_values(stage, kV).advanced(offset), kV, step);
}

/// S^T = K Q^T.
FMHA_DEVICE void multiply_keys(const Params& params, Shared shared, TmemAddress tmem) {
  constexpr auto kShape = InstructionDescriptor::of(kConfig.scores_element(), kConfig.tile_n, kConfig.n(), Major::kK);
  Feed<false> keys(shared, tmem);
  auto queries = shared.q_ring();
  Turn turn;
  for_each_item(params, [&](const Item& item) {
    const auto q = MatrixDescriptor::of_strips(shared.queries(queries), kConfig.q_strip_bytes());
    queries.wait_full();
#pragma unroll 1
    for (int left = item.kv_tiles; left > 0; --left, turn.advance()) {
      if constexpr (!kHasOneTile) turn.before(2).wait(shared.probs_full());
      keys.wait();
      keys.consume<ceil_div(kConfig.k_steps(), kSlotSteps)>(turn.barrier(shared.scores_full()), [&](int span, auto k) {
#pragma unroll
        for (int step = span * kSlotSteps; step < min((span + 1) * kSlotSteps, kConfig.k_steps()); ++step)
          umma<kConfig.scores_element()>(tmem.column(kConfig.scores_column(turn.buffer)), keys_step(k, step),
                                         q.advanced(2 * step * kConfig.q_strip_bytes()), kShape, step > 0);
        if (!kHasOneItem && left == 1 && (span + 1) * kSlotSteps >= kConfig.k_steps()) umma_commit(queries.empty());
      });
    }
    queries.advance();
  });
}

/// O^T = V^T P^T.
FMHA_DEVICE void multiply_values(const Params& params, Shared shared, TmemAddress tmem) {
  constexpr Major kMajorOfA = kConfig.widens() ? Major::kK : kMajorOfV;
  Feed<true> values(shared, tmem);
  Turn turn;
  for_each_item(params, [&](const Item& item) {
#pragma unroll 1
    for (int kv_tile = 0; kv_tile < item.kv_tiles; ++kv_tile, turn.advance()) {
      const auto p = MatrixDescriptor::of_strips(shared.probs(turn), kConfig.p_strip_bytes());
      values.wait();
      turn.wait(shared.probs_full());
      values.consume<kConfig.v_spans()>(turn.barrier(shared.output_full()), [&](int span, auto v) {
        const auto shape = InstructionDescriptor::of(kElement, kConfig.span_m(span), kConfig.n(), Major::kMn);
#pragma unroll
        for (int step = 0; step < kConfig.tile_n / kOperands.step_keys(); ++step)
          umma<kElement>(tmem.column(kConfig.output_column(span)), values_step(v, span, step),
                         p.advanced(step * kOperands.step_keys() / 8 * kConfig.p_strip_bytes()),
                         with_major_of_a(shape, kMajorOfA), kv_tile > 0 || step > 0);
      });
    }
  });
}

}  // namespace fmha::sm100::decode
