#pragma once

#include "attention/work_items.cuh"
#include "sm100/latent/shared.cuh"

namespace fmha::sm100::latent {

/// The warp in which one thread issues all MMAs, and copies each Q into tensor memory. Only a pair's leader has it.
class Issuer {
 public:
  FMHA_DEVICE Issuer(Shared shared, TmemAddress tmem)
      : shared_(shared), tmem_(tmem), scores_empty_(shared.signal(Config::kScoresEmpty), 1) {}

  FMHA_DEVICE void run(const Params& params) {
    ItemCursor cursor(params.work.items, blockIdx.x / kCtas);
    int kv_tiles = count_of(cursor);
    take_queries(kv_tiles > 0, /*releases=*/true);
    while (kv_tiles > 0) {
      cursor.advance(gridDim.x / kCtas);
      const int next_kv_tiles = count_of(cursor);
      Place values = next_;
#pragma unroll 1
      for (int step = 0; step <= kv_tiles; ++step) {
        if (!kConfig.looks_ahead() && step > 0) multiply_values(values, step > 1);
        if (step < kv_tiles)
          multiply_keys();
        else
          take_queries(next_kv_tiles > 0, /*releases=*/false);
        if (kConfig.looks_ahead() && step > 0) multiply_values(values, step > 1);
      }
      if (elect_one()) Ctas::commit(shared_.signal(Config::kOutputFull));
      __syncwarp();
      kv_tiles = next_kv_tiles;
    }
  }

 private:
  static constexpr int kPanelSteps = kPanel.steps(), kTailSteps = kPanelSteps / Config::kHalves;
  static constexpr int kStepBytes = Panels::kStepColumns * kElementBytes;

  FMHA_DEVICE static int count_of(const ItemCursor& cursor) {
    const ItemCursor::KvTiles kv_tiles = cursor.kv_tiles();
    return kv_tiles.end - kv_tiles.begin;
  }

  FMHA_DEVICE TmemAddress queries(int step) const {
    return tmem_.column(kConfig.queries_column() + step * kStepBytes / 4);
  }

  /// Calls `use(step, descriptor)` for each step of a slot's panels, which come `kPerStep` at a time.
  template <int kPerStep, class Use>
  FMHA_DEVICE static void for_each_step(SharedAddress slot, int first_step, bool has_tail, Use use) {
    constexpr int kSteps = kConfig.slot_panels() / kPerStep * kPanelSteps;
    const auto start = MatrixDescriptor::k_major(slot);
#pragma unroll
    for (int step = 0; step < kSteps; ++step)
      use(first_step + step,
          start.advanced(step / kPanelSteps * kPerStep * Config::kPanelBytes + step % kPanelSteps * kStepBytes)
              .umma_bits());
#pragma unroll
    for (int step = 0; has_tail && step < kTailSteps; ++step)
      use(first_step + kSteps + step, describe_half_panel(slot + kConfig.tail_offset() + step * kStepBytes));
  }

  /// The copies stay behind the MMAs that read the last Q. Slots that it does not release take the last item's O.
  FMHA_DEVICE void take_queries(bool exists, bool releases) {
    constexpr int kSlotSteps = kConfig.slot_panels() / Config::kHalves * kPanelSteps;
#pragma unroll
    for (int slot = 0; slot < kQuerySlots; ++slot, next_.advance()) {
      next_.wait_full();
      tcgen05_fence_after_sync();
      if (exists && elect_one()) {
        for_each_step<Config::kHalves>(next_.keys(), slot * kSlotSteps, kConfig.has_tail() && slot == kQuerySlots - 1,
                                       [&](int step, u64 q) { Folded<kCtas>::copy(queries(step), q); });
        if (releases) Ctas::commit(next_.empty());
      }
      __syncwarp();
    }
  }

  /// S = Q K^T, in two parts.
  FMHA_DEVICE void multiply_keys() {
    constexpr auto kShape = InstructionDescriptor::of(kMmaElement, kCtas * kSide, Config::kHalves * kSide, Major::kK);
    next_.wait_full();
    scores_empty_.wait();
    tcgen05_fence_after_sync();
    if (elect_one()) {
      for_each_step<Config::kHalves / kCtas>(next_.keys(), 0, kConfig.has_tail(), [&](int step, u64 k) {
        Folded<kCtas>::mma(tmem_.column(kConfig.scores_column()), queries(step), k, kShape, step > 0);
      });
      Ctas::commit(shared_.signal(Config::kScoresFull));
    }
    __syncwarp();
    next_.advance();
  }

  /// O = P V, plus O if `accumulate`. Under shared KV, V is K's own panels read the other way.
  FMHA_DEVICE void multiply_values(Place& place, bool accumulate) {
    constexpr auto kShape = InstructionDescriptor::of(kMmaElement, kCtas * kSide, Config::kSpanColumns, Major::kMn);
    shared_.probs_full(count_).wait(count_ / 2 % 2);
    tcgen05_fence_after_sync();
    if (elect_one()) {
      const auto p = MatrixDescriptor::k_major(shared_.probs(place, count_));
      const auto v = MatrixDescriptor::mn_major(place.slot(), Config::kPanelBytes);
#pragma unroll
      for (int span = 0; span < kConfig.spans(); ++span)
#pragma unroll
        for (int step = 0; step < kPanelSteps; ++step)
          Folded<kCtas>::mma(tmem_.column(span * Config::kSpanColumns / Config::kHalves), p.advanced(step * kStepBytes),
                             v.advanced(span * Config::kSpanPanels / kCtas * Config::kPanelBytes +
                                        step * Panels::kStepColumns * Panels::kRowBytes),
                             kShape, accumulate || step > 0);
      Ctas::commit(place.empty());
    }
    __syncwarp();
    place.advance();
    ++count_;
  }

  Shared shared_;
  TmemAddress tmem_;
  Signal scores_empty_;
  Place next_;
  u32 count_ = 0;  ///< of P V
};

}  // namespace fmha::sm100::latent
