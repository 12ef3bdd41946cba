#pragma once

#include "attention/scales.cuh"
#include "sm90/prefill/carry.cuh"
#include "sm90/prefill/parts.cuh"

namespace fmha::prefill {

/// The consumers issue their MMAs in rotation, so that one's softmax runs under the others' MMAs.
class Turn {
 public:
  FMHA_DEVICE explicit Turn(int consumer) : consumer_(consumer) {
    if (consumer == kLayout.slabs - 1) pass();
  }

  FMHA_DEVICE void wait() const {
    if constexpr (kConfig.turns && kLayout.slabs > 1) named_barrier_sync(kFirstBarrier + consumer_, kThreads);
  }
  FMHA_DEVICE void pass() const {
    const int next = consumer_ + 1 == kLayout.slabs ? 0 : consumer_ + 1;
    if constexpr (kConfig.turns && kLayout.slabs > 1) named_barrier_arrive(kFirstBarrier + next, kThreads);
  }
  FMHA_DEVICE void forgo() const {
    wait();
    pass();
  }
  /// Takes up the last pass, so that no barrier is left half full.
  FMHA_DEVICE void finish() const {
    if (consumer_ == 0) wait();
  }

 private:
  static constexpr int kFirstBarrier = 1;  // 0 is __syncthreads
  static constexpr int kThreads = 2 * kWarpgroupThreads;

  int consumer_;
};

/// A warpgroup that attends one slab of each tile. It takes one turn for each key block of the tile, and in it
/// issues P V of the block before and Q K of this one. That carries on across tiles, so the tensor cores never
/// wait for a prologue or an epilogue.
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
        carry_(epilogue_.staging()),
        scaled_shape_(with_score_scales(params.shape)),
        softmax_(scaled_shape_.scale_log2) {}

  FMHA_DEVICE void run() {
    Tiles tiles = shared_.tiles();
    for (Tile tile = tiles.pop();; tile = tiles.pop()) {
      const Slab slab{tile.batch, tile.head, slab_position(tile, consumer_)};
      const AttentionShape shape = shape_of(params_, greatest(tile.batch, 0));
      const bool has_rows = tile.valid() && slab.position < shape.queries;
      const int needed = key_blocks_before(shape, slab.position + kLayout.slab_positions());
      const int block_end = has_rows ? least(greatest(needed, tile.block_begin + 1), tile.block_end) : tile.block_begin;

      if (!tile.valid() || block_end < tile.block_end) {
        end_slab_alone();
        if (!tile.valid()) break;
        skip_blocks(tile.block_end - block_end);
      }
      const int unseen = kOperands.window && has_rows ? blocks_before_window(tile, shape, slab, block_end) : 0;
      if (has_rows)
        attend(slab, tile.block_begin + unseen, block_end);
      else
        queries_.skip();
      if (unseen > 0) {
        end_slab_alone();
        skip_blocks(unseen);
      }
      if (tile.is_part()) end_part(tile.part);
    }
    turn_.finish();
    Epilogue::await_staging();
  }

 private:
  static constexpr int kPoly = kConfig.poly_eighths;
  static constexpr int kEarlySteps = kValueSteps - kConfig.late_steps;

  /// The tile's blocks that only earlier slabs see. A part keeps them, as its slab must stay open for the merge.
  FMHA_DEVICE static int blocks_before_window(const Tile& tile, const AttentionShape& shape, const Slab& slab,
                                              int block_end) {
    if (tile.is_part()) return 0;
    return least(first_key_of(shape, slab.position) / kLayout.tile_n, block_end - 1) - tile.block_begin;
  }

  /// Leaves the last block's P V, and the slab's output, to the next turn.
  FMHA_DEVICE void attend(const Slab& slab, int block_begin, int block_end) {
    queries_.acquire(warp_);
    if constexpr (kConfig.run_blocks == 0) {
      attend_run(slab, block_begin, block_end, true, true);
    } else {
#pragma unroll 1
      for (int end = block_end, begin = end - first_run_blocks(); end > block_begin;
           end = begin, begin -= kConfig.run_blocks) {
        begin = greatest(begin, block_begin);
        attend_run(slab, begin, end, end == block_end, begin == block_begin);
      }
    }
  }

  /// Carrying O takes much of the shared memory's bandwidth, so consumers that can drift apart do it at different
  /// times.
  FMHA_DEVICE int first_run_blocks() const {
    return kConfig.run_blocks - (kConfig.turns ? 0 : consumer_ * kConfig.run_blocks / kLayout.slabs);
  }

  FMHA_DEVICE void attend_run(const Slab& slab, int block_begin, int block_end, bool is_first, bool is_last) {
    const int first_key = block_begin * kLayout.tile_n;
    int key = (block_end - 1) * kLayout.tile_n;
    if (slab_open_)
      end_run_and_score(is_first);
    else
      score_alone();
    if (is_first) queries_.after_first_product();
    if (is_last && key == first_key) queries_.after_last_product();

    slab_ = slab;
    slab_open_ = true;
    output_started_ = false;
    const UnmaskedKeys unmasked = slab.unmasked_keys(shape_of(params_, slab.batch));
    cap_and_mask(key, unmasked);
    if (is_first) softmax_.reset();
    softmax_.rebase(scores_);
    softmax_.add<kPoly>(scores_, probs_);

#pragma unroll 1
    while (key > first_key) {
      key -= kLayout.tile_n;
      issue_both<kEarlySteps>();
      output_started_ = true;
      if constexpr (kConfig.late_steps == 0) await_output<1>();
      await_scores<kConfig.late_steps == 0 ? 0 : 1>();
      if (is_last && key == first_key) queries_.after_last_product();

      cap_and_mask(key, unmasked);
      const auto before_step = [&](int step) {
        if (step != kEarlySteps) return;
        v_ring_.wait_full();  // already full, but without this loop ptxas lifts the wait above the exponentials
        await_output<0>();
      };
      if (!softmax_.try_add<kPoly>(scores_, probs_, before_step)) {
        scale_rows<QuadLayout>(output_, softmax_.rebase(scores_));
        softmax_.add(scores_, probs_);
      }
    }
  }

  /// The first `kSteps` of P V, then Q K, then the rest of P V.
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

  FMHA_DEVICE void score_alone() {
    k_ring_.wait_full();
    turn_.wait();
    wgmma_fence();
    queries_.multiply(scores_, keys_in(shared_, k_ring_));
    turn_.pass();
    await_scores<0>();
  }

  FMHA_DEVICE void end_run_and_score(bool ends_slab) {
    issue_both<kValueSteps>();
    await_output<1>();
    // Under our own Q K:
    if (ends_slab) {
      carry_.collect(output_, softmax_);
      epilogue_.store(slab_, output_, totals());
    } else {
      carry_.put_aside(output_, softmax_);
    }
    await_scores<0>();
  }

  /// A turn with no Q K in it. False if there was no slab to finish either.
  FMHA_DEVICE bool finish_output() {
    if (!slab_open_) {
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
    slab_open_ = false;
    return true;
  }

  FMHA_DEVICE void end_slab_alone() {
    if (finish_output()) epilogue_.store(slab_, output_, totals());
  }

  /// In a turn of its own, as the merge needs the registers of S and P.
  FMHA_DEVICE void end_part(int part) {
    if (!finish_output()) return;
    PartMerger(params_, part, consumer_, warp_).merge(slab_, output_, totals());
    // The compiler cannot tell that the old values are dead.
    scores_ = {};
    probs_ = {};
  }

  FMHA_DEVICE Totals totals() const {
    Totals totals{softmax_.total(0), softmax_.total(1)};
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) totals[row].inverse_sum *= load_scale(params_.shape, kScaleOfV);
    return totals;
  }

  /// Lets go of blocks that only other slabs see. The first one's turn has been taken.
  FMHA_DEVICE void skip_blocks(int count) {
#pragma unroll 1
    for (int block = 0; block < count; ++block) {
      if (block > 0) turn_.forgo();
      k_ring_.wait_full();
      k_ring_.release<kLayout.cluster>();
      v_ring_.wait_full();
      v_ring_.release<kLayout.cluster>();
    }
  }

  FMHA_DEVICE int position_of(int row) const { return slab_.position_of(epilogue_.row_in_slab(row)); }

  FMHA_DEVICE void cap_and_mask(int key, const UnmaskedKeys& unmasked) {
    apply_softcap(scores_, scaled_shape_);
    const auto position = [&](int row) { return position_of(row); };
    if (unmasked.hold(key, kLayout.tile_n)) return;
    const AttentionShape shape = shape_of(params_, slab_.batch);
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
  Carry carry_;
  AttentionShape scaled_shape_;
  RowSoftmax softmax_;

  Slab slab_{};
  bool slab_open_ = false;       ///< `probs_` awaits its P V
  bool output_started_ = false;  ///< otherwise the next P V overwrites `output_`
  Scores scores_;
  Probs probs_;
  Output output_;
};

}  // namespace fmha::prefill
