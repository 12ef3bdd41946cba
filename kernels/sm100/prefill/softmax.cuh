#pragma once

#include "attention/logits.cuh"
#include "attention/scales.cuh"
#include "sm100/prefill/exponentials.cuh"
#include "sm100/prefill/steps.cuh"
#include "sm100/stages.cuh"

namespace fmha::prefill {

/// A warp that turns 32 rows of one Q subtile's S into P, with a row in each thread.
///
/// It takes a maximum only at a row's first keys, and keeps that reference. S stays in its slot until P is known to
/// fit its type. If it does not, the warp rescales its own rows of O, and repeats the step with the true maximum.
class SoftmaxWarp {
 public:
  FMHA_DEVICE SoftmaxWarp(const Params& params, int warp)
      : params_(params),
        scaled_(with_score_scales(params.shape)),
        tmem_(buffers_.tmem().quarter_of(warp)),
        subtile_(kLayout.subtiles == 1 ? 0 : warp / kWarpgroupWarps),
        first_row_(warp % kWarpgroupWarps * kWarpThreads) {}

  FMHA_DEVICE void run() {
    for (u32 turn = 0;; ++turn) {
      const Tile tile = buffers_.pop_tile(turn);
      if (!tile.valid()) break;
      attend(tile);
      buffers_.signal(Config::kTotalsEmpty, subtile_).wait(turn % 2 ^ 1);
      store_shared(buffers_.total(subtile_, row()), sum_, reference_);
      arrive_as_warp(buffers_.signal(Config::kTotalsFull, subtile_));
    }
  }

 private:
  static constexpr int kWordKeys = 32;
  using KeyBits = Registers<u32, kUmmaKeys / kWordKeys>;

  FMHA_DEVICE int row() const { return first_row_ + lane_index_afresh(); }
  FMHA_DEVICE float scale_log2() const { return scale_of_changed_scores(scaled_.scale_log2); }

  FMHA_DEVICE void attend(const Tile& tile) {
    const AttentionShape shape = shape_of(params_, tile.batch);
    const Steps steps(params_, tile, shape);
    const QSubtile subtile = subtile_of(tile, subtile_, buffers_.rank);
    const UnmaskedKeys unmasked(shape, subtile.position_of(first_row_),
                                subtile.position_of(first_row_ + kWarpThreads - 1));
    reference_ = kNoKeyYet;
    sum_ = 0;
    bool takes_maximum = true;
#pragma unroll 1
    for (int kv_tile = steps.begin(subtile_), end = steps.end(subtile_); kv_tile < end;) {
      const int slot = u32(first_slot_ + steps.index(subtile_, kv_tile)) % kSlots;
      const TmemAddress place = tmem_.column(slot * kUmmaKeys);
      const KvEntry entry(params_, tile, kv_tile);
      const bool has_hidden_pair = entry.has_hidden_pair(subtile_, buffers_.rank);
      const bool is_exact = takes_maximum, is_masked = has_hidden_pair || !unmasked.hold(entry.first_key(), kUmmaKeys);
      // Before S arrives and fills the registers.
      const KeyBits shown = shown_keys(shape, subtile, entry.first_key(), has_hidden_pair);
      buffers_.scores_full(subtile_, slot).wait(phases_.of(slot));
      tcgen05_fence_after_sync();
      Scores scores = sm100::load_row<kUmmaKeys>(place);
      apply_softcap(scores, scaled_);
      if constexpr (kChangesScores)
        pairs_of(shape, subtile, entry.first_key()).change_scores(scores, scaled_.scale_log2);
      if (is_masked) hide_keys(scores, shape, subtile.position_of(row()), entry.first_key(), shown);
      if (is_exact) {
        rebase(reference_for(scores, scale_log2()), loaded_before_ + (kv_tile - tile.kv_begin));
        takes_maximum = any_lane(reference_ == kNoKeyYet);
      }
      if (try_step<kEarlyKeys>(scores, place, slot, is_exact)) {
        phases_.flip(slot);
        ++kv_tile;
      } else {
        takes_maximum = true;
      }
    }
    first_slot_ = u32(first_slot_ + steps.count()) % kSlots;
    loaded_before_ = (loaded_before_ + tile.kv_tiles()) % (2 * kLayout.stages);
  }

  /// Hands P to the MMA warp. If it may overflow, this changes nothing and returns false in the whole warp.
  template <int kEarlyKeys>
  FMHA_DEVICE bool try_step(const Scores& scores, TmemAddress place, int slot, bool is_exact) {
    Exponentials exponentials(scale_log2(), reference_);
    const auto early = exponentials.of<0, kEarlyKeys>(scores);
    if (any_lane(exponentials.bound(scores) > (is_exact ? kInfinity : kMaxP))) return false;
    hand_over(place, early, buffers_.signal(Config::kProbsFull, slot));
    if constexpr (kEarlyKeys < kUmmaKeys)
      hand_over(place.column(kEarlyKeys / kKeysPerColumn), exponentials.of<kEarlyKeys, kUmmaKeys>(scores),
                buffers_.signal(Config::kLateProbsFull, slot));
    sum_ += exponentials.sum();
    return true;
  }

  template <int kColumns>
  FMHA_DEVICE static void hand_over(TmemAddress to, const Registers<u32, kColumns>& probs, Mbarrier barrier) {
    constexpr int kRun = kColumns % 16 == 0 ? 16 : 8;
#pragma unroll
    for (int first = 0; first < kColumns; first += kRun) {
      Registers<float, kRun> run;
#pragma unroll
      for (int i = 0; i < kRun; ++i) run[i] = __uint_as_float(probs[first + i]);
      tmem_store(to.column(first), run);
    }
    tmem_wait_stores();
    hand_to_issuer(barrier);
  }

  FMHA_DEVICE PairRows<RowLayout> pairs_of(const AttentionShape& shape, const QSubtile& subtile, int first_key) const {
    const auto head = [&](int) { return subtile.head_of(row()); };
    const auto position = [&](int) { return subtile.position_of(row()); };
    return {params_.pairs, shape, subtile.batch, head, position, first_key};
  }

  /// The keys that a pair mask leaves to this row.
  FMHA_DEVICE KeyBits shown_keys(const AttentionShape& shape, const QSubtile& subtile, int first_key,
                                 bool has_hidden_pair) const {
    KeyBits shown{~0u, ~0u, ~0u, ~0u};
    if (!has_hidden_pair) return shown;
    const PairRows<RowLayout> pairs = pairs_of(shape, subtile, first_key);
#pragma unroll 1
    for (int first = 0; first < kUmmaKeys; first += kWordKeys)
      shown = {shown[1], shown[2], shown[3], pairs.visible_from(first)};
    return shown;
  }

  /// Skips each 32 keys that the whole warp sees.
  FMHA_DEVICE static void hide_keys(Scores& scores, const AttentionShape& shape, int position, int first_key,
                                    const KeyBits& shown) {
    const auto keys_below = [](int count) { return __funnelshift_lc(~0u, 0, max(count, 0)); };
#pragma unroll
    for (int first = 0; first < kUmmaKeys; first += kWordKeys) {
      u32 seen = keys_below(shape.key_end(position) - first_key - first);
      if constexpr (kOperands.window) seen &= ~keys_below(shape.key_begin(position) - first_key - first);
      if constexpr (kHasPairMask) seen &= shown[first / kWordKeys];
      if (!any_lane(seen != ~0u)) continue;
#pragma unroll
      for (int i = 0; i < kWordKeys; ++i)
        if (!(seen & 1u << i)) scores[first + i] = -kInfinity;
    }
  }

  /// `loaded_before` counts the KV tiles that went through V's ring before this one.
  FMHA_DEVICE void rebase(float wanted, u32 loaded_before) {
    const float raised = fmaxf(reference_, wanted);
    if (any_lane(reference_ != kNoKeyYet && raised != reference_)) {
      const float factor = ex2(reference_ - raised);
      sum_ *= factor;
      rescale_output(factor, loaded_before - 1);
    }
    reference_ = raised;
  }

  /// O is at rest once the last KV tile's stage of V is empty. That barrier is in this phase or has just left it: the
  /// P V of this slot's last step is done, and this step's cannot start.
  FMHA_DEVICE void rescale_output(float factor, u32 last_loaded) const {
    constexpr int kColumns = 8;  // S fills most of the registers
    buffers_.v_ring().after(last_loaded).next_lap().wait_empty();
    tcgen05_fence_after_sync();
#pragma unroll 1
    for (int column = 0; column < kOperands.hdv; column += kColumns) {
      const TmemAddress place = tmem_.column(kConfig.output_column(subtile_) + column);
      auto values = load_columns<kColumns>(place);
      scale_rows<RowLayout>(values, {factor});
      tmem_store(place, values);
    }
    tmem_wait_stores();
  }

  const Params& params_;
  const AttentionShape scaled_;
  Buffers buffers_;
  TmemAddress tmem_;
  int subtile_;
  int first_row_;
  Phases phases_;
  int first_slot_ = 0;     ///< of the tile
  u32 loaded_before_ = 0;  ///< the tile, less whole pairs of laps
  float reference_;
  float sum_;
};

}  // namespace fmha::prefill
