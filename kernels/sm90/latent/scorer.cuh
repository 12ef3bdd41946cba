#pragma once

#include "attention/logits.cuh"
#include "attention/mask.cuh"
#include "attention/scales.cuh"
#include "ptx/mma.cuh"
#include "ptx/wgmma.cuh"
#include "sm90/latent/shared.cuh"

namespace fmha::latent {

/// The warpgroup that turns each KV tile into P, and writes the LSE.
class Scorer {
 public:
  FMHA_DEVICE Scorer(const Params& params, Shared shared, int warp)
      : params_(params),
        shared_(shared),
        first_row_((kHasPairRules ? threadIdx.x / kWarpThreads : warp) * kWarpRows),  // the first needs no register
        items_(params),
        keys_(shared.keys()),
        probs_(Shared::probs(keys_)),
        scaled_shape_(with_score_scales(params.shape)),
        softmax_(scale_of_changed_scores(scaled_shape_.scale_log2)) {}

  FMHA_DEVICE void run() {
    for (PerRow<QuadLayout> inverse_sums{};; items_.next()) {
      take_queries(inverse_sums);
      const Items::KvTiles kv_tiles = items_.kv_tiles();
      if (kv_tiles.end == 0) return;
      softmax_.reset();
      KvTileRange plain = unmasked_kv_tiles();
#pragma unroll 1
      for (int kv_tile = kv_tiles.begin; kv_tile < kv_tiles.end; ++kv_tile) {
        Scores scores = score(kv_tile > kv_tiles.begin, kv_tile + 1 == kv_tiles.end);
        apply_softcap(scores, scaled_shape_);
        const ListedTiles::KvTile tile = items_.listed(params_, kv_tile);
        if constexpr (kHasPairRules) {
          apply_pair_rules(scores, tile);
          plain = unmasked_kv_tiles();  // no registers are left to keep it in
        }
        if (kOperands.topk && kv_tile >= kv_tiles.of_range)
          hide_absent(scores);
        else if ((kOperands.window && tile.index < plain.begin) || tile.index >= plain.end)
          mask_range(scores, tile.index);
        hand_over(scores);
        keys_.advance();
      }
      announce();
      inverse_sums = finish_rows(items_.kv_tiles().split);
    }
  }

 private:
  using Scores = Registers<float, kSide / 2>;
  struct KvTileRange {
    int begin;
    int end;
  };

  static constexpr int kStepColumns = Panels::kStepColumns;
  static constexpr int kHeldSteps = kConfig.held_steps();
  static constexpr int kSlackLog2 = 8;
  static constexpr int kScorerBarrier = 1;

  FMHA_DEVICE int row_in_cta(int row) const { return first_row_ + QuadLayout::row_in_warp(row); }
  /// A lane's address for ldmatrix or stmatrix of the warp's 16 rows, in a panel's first 16 columns. As `square` takes.
  FMHA_DEVICE u32 lane_offset() const { return kStage.offset(first_row_ + lane_index() % 16, lane_index() / 16 * 8); }
  FMHA_DEVICE static SharedAddress square(SharedAddress first, int column) {
    return (first ^ column % Panels::kColumns * kElementBytes) + column / Panels::kColumns * kStage.panel_bytes();
  }

  /// The stage also takes the last factors of the item before to the summers.
  FMHA_DEVICE void take_queries(const PerRow<QuadLayout>& inverse_sums) {
    const SharedAddress first = shared_.stage(keys_) + lane_offset();
    const u32 in_strips =
        (first_row_ + lane_index() % 16) * sizeof(Words4) + lane_index() / 16 * LatentConfig::kStripBytes;
#pragma unroll
    for (int half = 0; half < kHalves; ++half) keys_.beside(half).wait_full();
    store_factors(inverse_sums);
#pragma unroll
    for (int step = kHeldSteps; step < kConfig.q_steps(); ++step)
      stmatrix(shared_.q_rest(step) + in_strips, ldmatrix(square(first, step * kStepColumns)));
#pragma unroll
    for (int step = 0; step < kHeldSteps; ++step) queries_[step] = ldmatrix(square(first, step * kStepColumns));
    make_room_for_values();
    keys_.advance();
    announce();
    fence_proxy_async();
    named_barrier_sync(kScorerBarrier, kWarpgroupThreads);
  }

  template <int kHalf>
  FMHA_DEVICE void multiply(Scores& scores, bool may_be_copied) const {
    constexpr int kBegin = kConfig.first_column(kHalf) / kStepColumns,
                  kEnd = kConfig.first_column(kHalf + 1) / kStepColumns;
    const MatrixDescriptor keys = MatrixDescriptor::k_major(shared_.base).advanced(keys_.stage() * kStage.bytes());
    keys_.beside(kHalf).wait_full();
    if (may_be_copied) fence_proxy_async();
    wgmma_fence();
#pragma unroll
    for (int step = kBegin; step < kEnd; ++step) {
      const MatrixDescriptor b = step_along_rows(keys, kStage, step);
      if (step < kHeldSteps)
        wgmma<kElement, Major::kK>(scores, queries_[step], b, step > 0);
      else
        wgmma<kElement, Major::kK>(scores, MatrixDescriptor::of_strips(shared_.q_rest(step), LatentConfig::kStripBytes),
                                   b, true);
    }
    wgmma_commit();
  }

  FMHA_DEVICE Scores score(bool follows_tile, bool is_last) {
    Scores scores;
    const bool may_be_copied =
        kOperands.topk || kOperands.paged || kOperands.has_scales() || kOperands.is_packed() || is_last;  // by cp.async
    multiply<0>(scores, may_be_copied);
    multiply<1>(scores, may_be_copied);
    if (follows_tile) announce();
    wgmma_wait<0>(scores);
    make_room_for_values();
    return scores;
  }

  FMHA_DEVICE void make_room_for_values() const {
#pragma unroll
    for (int half = 0; kLoadsValues && half < kHalves; ++half)
      Shared::values(keys_.beside(half)).release<kConfig.cluster>();
  }

  FMHA_DEVICE AttentionShape sequence_shape(const Items::Keys& keys) const {
    return item_shape(params_.shape, params_.work, items_.rows().batch, keys);
  }

  FMHA_DEVICE KvTileRange unmasked_kv_tiles() const {
    const Items::Keys keys = items_.keys();
    const PackedRows rows = items_.cta_rows();
    const UnmaskedKeys unmasked(sequence_shape(keys), rows.position_of(params_.shape, 0),
                                rows.position_of(params_.shape, kSide - 1));
    return {uniform(ceil_div(unmasked.begin - keys.first, kSide)), uniform((unmasked.end - keys.first) / kSide)};
  }

  FMHA_DEVICE void mask_range(Scores& scores, int kv_tile) const {
    const Items::Keys keys = items_.keys();
    const PackedRows rows = items_.cta_rows();
    const auto position = [&](int row) { return rows.position_of(params_.shape, row_in_cta(row)); };
    Mask<QuadLayout>::of(sequence_shape(keys), keys.end, position).apply(scores, keys.first + kv_tile * kSide);
  }

  FMHA_DEVICE void apply_pair_rules(Scores& scores, ListedTiles::KvTile tile) const {
    const Items::Keys keys = items_.keys();
    const PackedRows rows = items_.cta_rows();
    const auto head = [&](int row) { return rows.head_of(params_.shape, row_in_cta(row)); };
    const auto position = [&](int row) { return rows.position_of(params_.shape, row_in_cta(row)); };
    const PairRows<QuadLayout> pairs(params_.work.pairs, sequence_shape(keys), rows.batch, head, position,
                                     keys.first + tile.index * kSide);
    pairs.change_scores(scores, scaled_shape_.scale_log2);
    if (tile.needs_mask) mask_in_loop(scores, [&](int i) { return pairs.pair_of(i); });
  }

  FMHA_DEVICE void hide_absent(Scores& scores) const {
    const Words4 present = load_shared_words(shared_.present(keys_, 0));
    if (!any_lane((present[0] & present[1] & present[2] & present[3]) != kAllLanes)) return;
#pragma unroll
    for (int i = 0; i < kSide / 2; ++i) {
      const int key = QuadLayout::column_of(i);
      if (!(present[key / kWarpRows] >> QuadLayout::first_column() & 1 << key % kWarpRows)) scores[i] = -kInfinity;
    }
  }

  /// Leaves P, and the factors by which O so far must be multiplied.
  FMHA_DEVICE void hand_over(const Scores& scores) {
    store_factors(softmax_.rebase<kSlackLog2>(scores));
    if constexpr (kOperands.hd > kOperands.hdv) named_barrier_sync(kScorerBarrier, kWarpgroupThreads);
    Probabilities<kSide / 2> probs;
    softmax_.add(scores, probs);
    const SharedAddress first = shared_.stage(keys_) + kConfig.probs_offset() + lane_offset();
#pragma unroll
    for (int step = 0; step < kSide / kStepColumns; ++step) stmatrix(square(first, step * kStepColumns), probs[step]);
    fence_proxy_async();
  }

  /// Returns the inverse sums.
  FMHA_DEVICE PerRow<QuadLayout> finish_rows(int split) const {
    const PackedRows rows = items_.cta_rows();
    PerRow<QuadLayout> factors;
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) {
      const int cta_row = row_in_cta(row);
      RowTotal total = softmax_.total(row);
      if (split < 0) total = with_sink(total, params_.shape, rows.head_of(params_.shape, cta_row));
      factors[row] = total.inverse_sum * load_scale(params_.shape, kScaleOfV);
      if (cta_row >= rows.count || QuadLayout::quad_lane() != 0) continue;
      if (split < 0)
        store_global(rows.address(params_.outputs.lse, params_.shape, cta_row), total.log2_sum * kLn2);
      else
        store_global(params_.work.partials.log_sum_of(split, Items::rows_before_cta() + cta_row), total.log2_sum);
    }
    return factors;
  }

  FMHA_DEVICE void store_factors(const PerRow<QuadLayout>& values) const {
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row)
      if (QuadLayout::quad_lane() == 0) store_shared(shared_.factor(keys_, row_in_cta(row)), values[row]);
  }

  /// Lets the summers at the next stage. That waits until the Q K after it is issued, or their P V would run before
  /// that and leave the tensor cores idle during the softmax.
  FMHA_DEVICE void announce() {
    __syncwarp();
    if (lane_index() == 0) probs_.full().arrive();
    probs_.advance();
  }

  const Params& params_;
  Shared shared_;
  int first_row_;
  Items items_;
  StageRing keys_;
  StageRing probs_;
  AttentionShape scaled_shape_;
  Softmax<QuadLayout, kElement> softmax_;
  Registers<Words4, kHeldSteps> queries_;
};

}  // namespace fmha::latent
