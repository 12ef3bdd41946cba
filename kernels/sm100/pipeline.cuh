#pragma once

#include "attention/logits.cuh"
#include "attention/mask.cuh"
#include "attention/ring.cuh"
#include "attention/scales.cuh"
#include "ptx/tma.cuh"
#include "sm100/handover.cuh"
#include "sm100/stages.cuh"

// The plainest Blackwell schedule: six warps take 128 rows through one KV tile of 128 keys at a time.
//
// Barrier       Arrivals                     Says                               Waited for by
// queries_full  whoever loads Q              Q has landed                       MMA
// k, v full     TMA warp, and the bytes      the stage has landed               MMA
// k, v empty    MMA's commit                 its MMA has read the stage         TMA
// scores_full   MMA's commit                 S is ready, and the last P V done  softmax
// probs_full    each of 128 softmax threads  S is read, P written, O rescaled   MMA
// output_full   MMA's commit                 the final P V is done              softmax

namespace fmha::sm100 {

__device__ constexpr PipelineLayout kLayout{
    .operands = kOperands, .stages = FMHA_STAGES, .p_in_shared = FMHA_P_IN_SHARED};

/// Some KV tiles of one KV head.
struct KeyRange {
  int batch;
  int kv_head;
  int first_key;
  int kv_tiles;

  /// Rows that see no key still get one KV tile, fully masked.
  FMHA_DEVICE static KeyRange covering(int batch, int kv_head, int key_begin, int key_end) {
    const int first_key = kOperands.aligned_key(key_begin);
    return {batch, kv_head, first_key, ceil_div(max(key_end - first_key, 1), kUmmaKeys)};
  }

  FMHA_DEVICE int key(int kv_tile) const { return first_key + kv_tile * kUmmaKeys; }
};

static_assert(PipelineLayout::kOutputColumn + kOperands.o_columns() <= kTmemColumns, "O must fit tensor memory");
static_assert(kLayout.k_offset() % Panels::kAlignmentBytes == 0 && kLayout.v_offset() % Panels::kAlignmentBytes == 0 &&
                  kLayout.p_offset() % Panels::kAlignmentBytes == 0,
              "the 128-byte swizzle needs every matrix on 1024 bytes");

using StageRing = Ring<kLayout.stages>;

class Pipeline {
 public:
  /// For the whole CTA, which it synchronises.
  FMHA_DEVICE explicit Pipeline(int query_arrivals) {
    if (threadIdx.x == 0) {
      k_ring().init(1);
      v_ring().init(1);
      queries_full().init(query_arrivals);
      scores_full_.barrier().init(1);
      probs_full_.barrier().init(PipelineLayout::kSoftmaxWarps * kWarpThreads);
      output_full_.barrier().init(1);
      fence_mbarrier_init();
    }
    __syncwarp();
    tmem_ = allocate_tmem(shared_ + kLayout.tmem_slot_offset(), kLayout.tmem_columns());
  }

  /// For the whole CTA, which it synchronises.
  FMHA_DEVICE void close() const { free_tmem(tmem_, kLayout.tmem_columns()); }

  FMHA_DEVICE SharedAddress queries() const { return shared_; }
  FMHA_DEVICE Mbarrier queries_full() const { return {signal(PipelineLayout::kQueriesFull)}; }

  /// For one thread of the TMA warp.
  FMHA_DEVICE void load_kv_tiles(const TensorMap& k, const TensorMap& v, const KeyRange& range) const {
    StageRing keys = k_ring(), values = v_ring();
    for (int kv_tile = 0; kv_tile < range.kv_tiles; ++kv_tile, keys.advance(), values.advance()) {
      const BoxCorner by_rows{0, range.key(kv_tile), range.kv_head, range.batch};
      const BoxCorner by_columns{range.key(kv_tile), 0, range.kv_head, range.batch};
      keys.wait_empty();
      load_panels(k_stage(keys), kK, k, by_rows, keys.full());
      values.wait_empty();
      load_panels(v_stage(values), kV, v, kOperands.v_transposed ? by_columns : by_rows, values.full());
    }
  }

  /// For one thread of the MMA warp.
  FMHA_DEVICE void multiply_kv_tiles(int kv_tiles) {
    StageRing keys = k_ring(), values = v_ring();
    queries_full().wait(0);
    for (int kv_tile = 0; kv_tile < kv_tiles; ++kv_tile, keys.advance(), values.advance()) {
      keys.wait_full();
      tcgen05_fence_after_sync();
      issue_scores(scores(), queries(), k_stage(keys));
      umma_commit(keys.empty());
      scores_full_.give_after_mmas();

      values.wait_full();
      probs_full_.take();
      multiply_values(v_stage(values), kv_tile > 0);
      umma_commit(values.empty());
    }
    output_full_.give_after_mmas();
  }

  FMHA_DEVICE void multiply_values(SharedAddress values, bool accumulate) const {
    if constexpr (kLayout.p_in_shared)
      issue_values(output(), shared_probs(), values, accumulate);
    else
      issue_values(output(), tmem_probs(), values, accumulate);
  }

  // The rest is for each softmax warp, with a row for each thread.

  FMHA_DEVICE Scores take_scores(int warp) {
    scores_full_.take();
    return load_row<kUmmaKeys>(scores().quarter_of(warp));
  }

  FMHA_DEVICE void put_probs(int warp, const Probs& probs) const {
    if constexpr (kLayout.p_in_shared)
      store_probs(shared_probs(), warp * kWarpThreads + lane_index(), probs);
    else
      store_probs(tmem_probs().quarter_of(warp), probs);
  }

  FMHA_DEVICE void give_probs(int warp, const Probs& probs) const {
    put_probs(warp, probs);
    probs_full_.give();
  }

  /// The warp's quarter of O, not yet divided by the rows' sums.
  FMHA_DEVICE TmemAddress take_output(int warp) {
    output_full_.take();
    return output().quarter_of(warp);
  }

  FMHA_DEVICE RowTotal softmax_kv_tiles(int warp, const KeyRange& range, const AttentionShape& shape,
                                        const Mask<RowLayout>& mask) {
    const AttentionShape scaled = with_score_scales(shape);
    Softmax<RowLayout, kElement> softmax(scaled.scale_log2);
    for (int kv_tile = 0; kv_tile < range.kv_tiles; ++kv_tile) {
      Scores row = take_scores(warp);
      apply_softcap(row, scaled);
      const bool starts_inside = kOperands.window && mask.key_begin[0] > range.key(kv_tile);
      if (any_lane(starts_inside || mask.key_end[0] < range.key(kv_tile + 1))) mask.apply(row, range.key(kv_tile));
      const float correction = softmax.rebase(row)[0];
      if (kv_tile > 0) rescale_output(output().quarter_of(warp), correction);
      Probs probs;
      softmax.add(row, probs);
      give_probs(warp, probs);
    }
    return softmax.total(0);
  }

  // Where things are.

  FMHA_DEVICE SharedAddress signal(int which) const { return shared_ + kLayout.signal_offset(which); }
  FMHA_DEVICE StageRing k_ring() const { return StageRing(shared_ + kLayout.k_barriers_offset()); }
  FMHA_DEVICE StageRing v_ring() const { return StageRing(shared_ + kLayout.v_barriers_offset()); }
  FMHA_DEVICE SharedAddress k_stage(const StageRing& ring) const {
    return shared_ + kLayout.k_offset() + ring.stage() * kK.bytes();
  }
  FMHA_DEVICE SharedAddress v_stage(const StageRing& ring) const {
    return shared_ + kLayout.v_offset() + ring.stage() * kV.bytes();
  }
  FMHA_DEVICE SharedAddress shared_probs() const { return shared_ + kLayout.p_offset(); }

  FMHA_DEVICE TmemAddress scores() const { return tmem_.column(PipelineLayout::kScoresColumn); }
  FMHA_DEVICE TmemAddress tmem_probs() const { return tmem_.column(PipelineLayout::kProbsColumn); }
  FMHA_DEVICE TmemAddress output() const { return tmem_.column(PipelineLayout::kOutputColumn); }

 private:
  SharedAddress shared_ = dynamic_shared_memory();
  TmemAddress tmem_;
  Handover scores_full_{signal(PipelineLayout::kScoresFull)};
  Handover probs_full_{signal(PipelineLayout::kProbsFull)};
  Handover output_full_{signal(PipelineLayout::kOutputFull)};
};

}  // namespace fmha::sm100
