#pragma once

#include "attention/scales.cuh"
#include "sm90/prefill/carry.cuh"
#include "sm90/prefill/split_merger.cuh"
#include "sm90/prefill/turn.cuh"

// A consumer takes one step for each KV tile. In step j it issues P V of KV tile j - 1 and Q K of KV tile j, and then
// computes the softmax of KV tile j while the tensor cores serve the other consumers. With two consumers, A and B:
//
//   tensor cores   | A: PV0 QK1 pv0 | B: PV0 QK1 pv0 | A: PV1 QK2 pv1 | B: PV1 QK2 pv1 |
//   consumer A     issue       | softmax 1           | issue     | softmax 2           |
//   consumer B      softmax 0       | issue     | softmax 1           | issue     | softmax 2
//
// `pv` is the late steps of P V. They are issued after Q K, so that the softmax starts while the consumer's own MMAs
// still run. The last P V of a Q subtile goes with the first Q K of the next, and O is stored under that Q K. So the
// tensor cores wait for no prologue and no epilogue.

namespace fmha::prefill {

/// The KV tiles that one accumulator sums: all that a Q subtile sees, except in a long fp8 row (Carry).
/// They are taken from last to first.
struct Run {
  int first_key;
  int key;        ///< where the current KV tile starts
  bool is_first;  ///< of its Q subtile
  bool is_last;

  FMHA_DEVICE Run(int kv_begin, int kv_end, bool is_first, bool is_last)
      : first_key(kv_begin * kLayout.tile_n),
        key((kv_end - 1) * kLayout.tile_n),
        is_first(is_first),
        is_last(is_last) {}

  FMHA_DEVICE bool ends_subtile() const { return is_last && key == first_key; }
};

/// How many of a tile's KV tiles lie before a Q subtile's window.
/// A split keeps them, as its O must stay open for the merge.
FMHA_DEVICE int kv_tiles_before_window(const Tile& tile, const AttentionShape& shape, const QSubtile& subtile,
                                       int kv_end) {
  if (tile.is_split()) return 0;
  return min(first_key_of(shape, subtile.position) / kLayout.tile_n, kv_end - 1) - tile.kv_begin;
}

/// A warpgroup that attends one Q subtile of each tile.
class Consumer {
 public:
  FMHA_DEVICE Consumer(const Params& params, const TensorMap& o_map, Shared shared, int consumer, int warp)
      : params_(params),
        shared_(shared),
        consumer_(consumer),
        warp_(warp),
        turn_(consumer),
        queries_(shared, consumer),
        epilogue_(params, o_map, shared, consumer, warp),
        k_ring_(shared.k_ring()),
        v_ring_(shared.v_ring()),
        carry_(shared, consumer * kWarpgroupWarps + warp),
        scaled_shape_(with_score_scales(params.shape)),
        softmax_(scale_of_changed_scores(scaled_shape_.scale_log2)) {}

  FMHA_DEVICE void run() {
    Tiles tiles = shared_.tiles();
    for (Tile tile = tiles.pop();; tile = tiles.pop()) {
      const QSubtile subtile{tile.batch, tile.head, subtile_position(tile, consumer_)};
      const AttentionShape shape = shape_of(params_, max(tile.batch, 0));
      const bool has_rows = tile.valid() && subtile.position < shape.queries;
      const int needed = kHasPairMask && has_rows
                             ? uniform(listed(subtile, TileList::kEnds + subtile_in_cluster()))
                             : kv_tiles_before(shape, subtile.position + kLayout.subtile_positions());
      const int kv_end = has_rows ? min(max(needed, tile.kv_begin + 1), tile.kv_end) : tile.kv_begin;

      // The loader brings every KV tile that any consumer needs, from last to first. So first come those past this Q
      // subtile's diagonal, then those that it sees, then those before its window.
      if (!tile.valid() || kv_end < tile.kv_end) {
        end_subtile_alone();
        if (!tile.valid()) break;
        skip_kv_tiles(tile.kv_end - kv_end);
      }
      const int before_window =
          kOperands.window && !kHasPairMask && has_rows ? kv_tiles_before_window(tile, shape, subtile, kv_end) : 0;
      if (has_rows)
        attend(subtile, tile.kv_begin + before_window, kv_end);
      else
        queries_.skip();
      if (before_window > 0) {
        end_subtile_alone();
        skip_kv_tiles(before_window);
      }
      if (tile.is_split()) end_split(tile.split);
    }
    turn_.finish();
    Epilogue::await_staging();
  }

 private:
  static constexpr int kPoly = kConfig.poly_eighths;
  static constexpr bool kHasLateSteps = kConfig.late_steps > 0;
  static constexpr int kEarlySteps = kValueSteps - kConfig.late_steps;

  /// Leaves the last P V, and the store of O, to the next turn.
  FMHA_DEVICE void attend(const QSubtile& subtile, int kv_begin, int kv_end) {
    queries_.acquire(warp_);
    if constexpr (kConfig.run_blocks == 0) {
      attend_run(subtile, {kv_begin, kv_end, true, true});
    } else {
#pragma unroll 1
      for (int end = kv_end, begin = end - first_run_tiles(); end > kv_begin;
           end = begin, begin -= kConfig.run_blocks) {
        begin = max(begin, kv_begin);
        attend_run(subtile, {begin, end, end == kv_end, begin == kv_begin});
      }
    }
  }

  FMHA_DEVICE void attend_run(const QSubtile& subtile, Run run) {
    const UnmaskedKeys unmasked = first_step(subtile, run);
#pragma unroll 1
    while (run.key > run.first_key) {
      run.key -= kLayout.tile_n;
      step(run, unmasked);
    }
  }

  /// The main loop's body.
  FMHA_DEVICE void step(const Run& run, const UnmaskedKeys& unmasked) {
    const u32 entry = entry_at(subtile_, run);
    issue_both<kEarlySteps>();
    output_started_ = true;
    if constexpr (!kHasLateSteps) await_output<1>();
    await_scores<kHasLateSteps ? 1 : 0>();
    if (run.ends_subtile()) queries_.after_last_product();
    cap_and_mask(key_at(run, entry), entry, unmasked);
    if (!try_softmax()) redo_softmax();
  }

  /// Under the rows' old maxima. False in the rare case that the scores have outgrown those too far.
  FMHA_DEVICE bool try_softmax() {
    // The new P overwrites the old. The early steps have been read, but the late ones only once P V has finished.
    PerRow<QuadLayout> tile_sum;
    softmax_.exponentiate<kPoly, 0, kEarlySteps>(scores_, probs_, tile_sum);
    if constexpr (kHasLateSteps) {
      v_ring_.wait_full();  // already full, but without this loop ptxas lifts the wait below above the exponentials
      await_output<0>();
      softmax_.exponentiate<kPoly, kEarlySteps, kValueSteps>(scores_, probs_, tile_sum);
    }
    return softmax_.try_accumulate(tile_sum);
  }

  FMHA_DEVICE void redo_softmax() {
    scale_rows<QuadLayout>(output_, softmax_.rebase(scores_));
    softmax_.add(scores_, probs_);
  }

  /// A run's first step. Its P V, if there is one, ends the run before, and its softmax finds the rows' maxima.
  /// Returns the keys that need no mask.
  FMHA_DEVICE UnmaskedKeys first_step(const QSubtile& subtile, const Run& run) {
    const u32 entry = entry_at(subtile, run);
    if (has_pending_probs_)
      end_run_and_score(run.is_first);
    else
      score_alone();
    if (run.is_first) queries_.after_first_product();
    if (run.ends_subtile()) queries_.after_last_product();

    subtile_ = subtile;
    has_pending_probs_ = true;
    output_started_ = false;
    const UnmaskedKeys unmasked = subtile.unmasked_keys(shape_of(params_, subtile.batch));
    cap_and_mask(key_at(run, entry), entry, unmasked);
    if (run.is_first) softmax_.reset();
    softmax_.rebase(scores_);
    softmax_.add<kPoly>(scores_, probs_);
    return unmasked;
  }

  // The turns.

  /// The first `kSteps` of P V, then Q K, then the rest of P V: a batch of wgmma each.
  template <int kSteps>
  FMHA_DEVICE void issue_both() {
    v_ring_.wait_full();
    k_ring_.wait_full();
    turn_.wait();
    wgmma_fence();
    multiply_values<0, kSteps>(output_, probs_, shared_, v_ring_, output_started_);
    queries_.multiply(scores_, keys_in(shared_, k_ring_));
    if constexpr (kSteps < kValueSteps) multiply_values<kSteps>(output_, probs_, shared_, v_ring_, true);
    turn_.pass();
  }

  FMHA_DEVICE void score_alone() {
    k_ring_.wait_full();
    turn_.wait();
    wgmma_fence();
    queries_.multiply(scores_, keys_in(shared_, k_ring_));
    turn_.pass();
    await_scores<0>();
  }

  FMHA_DEVICE void end_run_and_score(bool ends_subtile) {
    issue_both<kValueSteps>();
    await_output<1>();
    // Under our own Q K:
    if (ends_subtile) {
      carry_.collect(output_, softmax_);
      epilogue_.store(subtile_, output_, totals());
    } else {
      carry_.put_aside(output_, softmax_);
    }
    await_scores<0>();
  }

  /// A turn with no Q K in it. False if there was no P V to finish either.
  FMHA_DEVICE bool finish_output() {
    if (!has_pending_probs_) {
      turn_.forgo();
      return false;
    }
    v_ring_.wait_full();
    turn_.wait();
    wgmma_fence();
    multiply_values(output_, probs_, shared_, v_ring_, output_started_);
    turn_.pass();
    await_output<0>();
    carry_.collect(output_, softmax_);
    has_pending_probs_ = false;
    return true;
  }

  FMHA_DEVICE void end_subtile_alone() {
    if (finish_output()) epilogue_.store(subtile_, output_, totals());
  }

  /// In a turn of its own, as the merge needs the registers of S and P.
  FMHA_DEVICE void end_split(int split) {
    if (!finish_output()) return;
    const int warp = (cta_rank() * kLayout.subtiles + consumer_) * kWarpgroupWarps + warp_;
    SplitMerger<Panels::kColumns, kConfig.splits_in_flight()>(params_, warp).merge(split, subtile_, output_, totals());
    // The compiler cannot tell that the old values are dead.
    scores_ = {};
    probs_ = {};
    if constexpr (kConfig.splits_in_flight() > 1) output_ = {};
  }

  /// Releases KV tiles that only other Q subtiles see. The first one's turn has been taken.
  FMHA_DEVICE void skip_kv_tiles(int count) {
#pragma unroll 1
    for (int kv_tile = 0; kv_tile < count; ++kv_tile) {
      if (kv_tile > 0) turn_.forgo();
      k_ring_.wait_full();
      k_ring_.release<kLayout.cluster>();
      v_ring_.wait_full();
      v_ring_.release<kLayout.cluster>();
    }
  }

  // Each wait also releases the stage that its batch has read. `kLaterBatches` may still be running.

  template <int kLaterBatches>
  FMHA_DEVICE void await_scores() {
    wgmma_wait<kLaterBatches>(scores_);
    k_ring_.release<kLayout.cluster>();
  }

  template <int kLaterBatches>
  FMHA_DEVICE void await_output() {
    wgmma_wait<kLaterBatches>(output_);
    v_ring_.release<kLayout.cluster>();
  }

  /// Carrying O takes much of the shared memory's bandwidth, so consumers that can drift apart do it at different
  /// times.
  FMHA_DEVICE int first_run_tiles() const {
    return kConfig.run_blocks - (kConfig.turns ? 0 : consumer_ * kConfig.run_blocks / kLayout.subtiles);
  }

  FMHA_DEVICE Totals totals() const {
    Totals totals{softmax_.total(0), softmax_.total(1)};
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) totals[row].inverse_sum *= load_scale(params_.shape, kScaleOfV);
    return totals;
  }

  FMHA_DEVICE int position_of(int row) const { return subtile_.position_of(epilogue_.row_in_subtile(row)); }

  // Under a pair mask, a run goes through the entries of the tile's list as if they were neighbouring KV tiles.

  FMHA_DEVICE int subtile_in_cluster() const { return consumer_ * kLayout.cluster + cta_rank(); }
  FMHA_DEVICE u32 listed(const QSubtile& subtile, int word) const {
    return listed_word(params_, subtile.batch, subtile.head, subtile.position, word);
  }
  FMHA_DEVICE u32 entry_at(const QSubtile& subtile, const Run& run) const {
    return kHasPairMask ? listed(subtile, TileList::kEntries + u32(run.key) / kLayout.tile_n) : 0;
  }
  FMHA_DEVICE static int key_at(const Run& run, u32 entry) {
    return kHasPairMask ? TileList::kv_tile_of(entry) * kLayout.tile_n : run.key;
  }

  FMHA_DEVICE void cap_and_mask(int key, u32 entry, const UnmaskedKeys& unmasked) {
    apply_softcap(scores_, scaled_shape_);
    const auto position = [&](int row) { return position_of(row); };
    if constexpr (kHasPairRules) {
      const auto head = [&](int row) { return subtile_.head_of(epilogue_.row_in_subtile(row)); };
      const PairRows<QuadLayout> rows(params_.pairs, shape_of(params_, subtile_.batch), subtile_.batch, head, position,
                                      key);
      rows.change_scores(scores_, scaled_shape_.scale_log2);
      if (entry >> subtile_in_cluster() & 1) rows.mask(scores_);
    }
    if (unmasked.hold(key, kLayout.tile_n)) return;
    const AttentionShape shape = shape_of(params_, subtile_.batch);
    Mask<QuadLayout>::of(shape, shape.keys, position).apply(scores_, key);
  }

  const Params& params_;
  Shared shared_;
  int consumer_;
  int warp_;  ///< in the warpgroup
  Turn turn_;
  Queries queries_;
  Epilogue epilogue_;
  KvRing k_ring_;
  KvRing v_ring_;
  Carry<kConfig.carries_fp16()> carry_;
  AttentionShape scaled_shape_;
  RowSoftmax softmax_;

  QSubtile subtile_{};
  bool has_pending_probs_ = false;  ///< `probs_` awaits its P V
  bool output_started_ = false;     ///< otherwise the next P V overwrites `output_`
  Scores scores_;
  Probs probs_;
  Output output_;
};

}  // namespace fmha::prefill
