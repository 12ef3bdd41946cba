#pragma once

#include "attention/logits.cuh"
#include "attention/scales.cuh"
#include "ptx/float_pair.cuh"
#include "ptx/reduce.cuh"
#include "ptx/tcgen05_narrow.cuh"
#include "sm100/latent/order.cuh"
#include "sm100/latent/storer.cuh"
#include "sm100/stages.cuh"

namespace fmha::sm100::latent {

/// How warps 0 to 7 share a KV tile: threads t, t + 64, t + 128 and t + 192 each have 16 keys of row t.
struct QuarterRowLayout : RowLayout {
  static constexpr int kThreads = Config::kRowWarps * kWarpThreads / kSide;  ///< of a row
  static constexpr int kKeys = kSide / kThreads;
  static constexpr int kBarrierThreads = kThreads * kWarpThreads;

  FMHA_DEVICE static int row() { return threadIdx.x % kSide; }
  FMHA_DEVICE static int first_column() { return threadIdx.x / kSide * kKeys; }
  /// Of the four warps that share 32 rows. Barrier 0 is __syncthreads.
  FMHA_DEVICE static int barrier() { return 1 + row() / kWarpThreads; }

  FMHA_DEVICE static float max_over_row(float value) {
    const Floats4 all = gather(value);
    return fmaxf(fmaxf(all[0], all[1]), fmaxf(all[2], all[3]));
  }
  FMHA_DEVICE static float sum_over_row(float value) {
    const Floats4 all = gather(value);
    return all[0] + all[1] + (all[2] + all[3]);
  }

 private:
  /// Another barrier always comes between two calls.
  FMHA_DEVICE static Floats4 gather(float value) {
    const SharedAddress totals = dynamic_shared_memory() + kConfig.totals_offset() + row() * u32{sizeof(Floats4)};
    store_shared(totals + threadIdx.x / kSide * u32{sizeof(float)}, value);
    named_barrier_sync(barrier(), kBarrierThreads);
    return load_shared_floats(totals);
  }
};

/// A warp that turns its part of S into P, keeps its part of O in scale, and stages it for the storer.
class Rows {
 public:
  FMHA_DEVICE Rows(const Params& params, Shared shared, TmemAddress quarter)
      : params_(params),
        shared_(shared),
        shape_(with_score_scales(params.shape)),
        value_scale_(load_scale(params.shape, kScaleOfV)),
        quarter_(quarter),
        scores_full_(shared.signal(Config::kScoresFull)),
        output_full_(shared.signal(Config::kOutputFull)),
        stored_(shared.signal(Config::kStored), 1) {}

  FMHA_DEVICE void run() {
    for_each_item(params_, [&](const Item& item) {
      reference_ = kNoKeyYet;
      sum_ = {};
      place_.advance(kQuerySlots);
      Place last = place_;
#pragma unroll 1
      for (int kv_tile = item.kv_tiles.begin; kv_tile < item.kv_tiles.end; ++kv_tile) {
        const ListedTiles::KvTile tile = item.in_turn(kv_tile);
        scores_full_.wait();
        const u32 missing = kOperands.topk ? load_shared_word(place_.missing(first_key_ / kWarpRows)) : 0;
        Scores scores = take_scores();
        apply_softcap(scores, shape_);
        if (!item.is_topk(kv_tile))
          apply_range_rules(scores, item, tile);
        else if (any_lane(missing != 0))
          mask_unnamed<RowLayout>(scores, ~missing);
        if (has_outgrown(scores)) rebase(scores, kv_tile > item.kv_tiles.begin, last);
        give_probs(scores);
        last = place_;
        place_.advance();
      }
      named_barrier_sync(Layout::barrier(), Layout::kBarrierThreads);
      stage_result(item, RowTotal::of(Layout::sum_over_row(sum_.low + sum_.high), reference_));
    });
  }

 private:
  using Layout = QuarterRowLayout;
  using Scores = Registers<float, Layout::kKeys>;

  static constexpr int kSlack = kSlackLog2<kMmaElement>;

  template <int kCount>
  FMHA_DEVICE static FloatPair pair(const Registers<float, kCount>& values, int index) {
    return {values[index], values[index + 1]};
  }
  template <int kCount>
  FMHA_DEVICE static void set(Registers<float, kCount>& values, int index, FloatPair pair) {
    values[index] = pair.low;
    values[index + 1] = pair.high;
  }

  FMHA_DEVICE static void arrive_at_leader(Mbarrier barrier) {
    tcgen05_fence_before_sync();
    __syncwarp();
    if (elect_one()) Ctas::arrive_at_leader(barrier);
  }

  /// The 16 bytes that hold a thread's `chunk`-th 8 values of P.
  FMHA_DEVICE static u32 probs_offset(int first_column, int chunk) {
    return kPanel.offset(Layout::row(), first_column) ^ chunk * sizeof(Words4);
  }

  /// The other half of the lanes has the other part of each score. Each thread sends that half's through shared memory:
  /// some to a buffer, and the rest to where the receiver will put its P.
  FMHA_DEVICE Scores take_scores() {
    const int own = Layout::first_column(), other = own ^ Layout::kKeys;
    const SharedAddress buffers[]{shared_.base + kConfig.exchange_offset(), shared_.probs(place_, count_)};
    const TmemAddress columns = quarter_.column(kConfig.scores_column());
    Scores scores, sent;
    tcgen05_fence_after_sync();
    tmem_load(sent, columns.column(first_key_ ^ Layout::kKeys));
    tmem_load(scores, columns.column(first_key_));
    tmem_wait_loads();
    pin(sent);
    pin(scores);
    arrive_at_leader(shared_.signal(Config::kScoresEmpty));
#pragma unroll
    for (int i = 0; i < 4; ++i)
      store_shared(buffers[i / 2] + probs_offset(other, i % 2),
                   Floats4{sent[4 * i], sent[4 * i + 1], sent[4 * i + 2], sent[4 * i + 3]});
    named_barrier_sync(Layout::barrier(), Layout::kBarrierThreads);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Floats4 received = load_shared_floats(buffers[i / 2] + probs_offset(own, i % 2));
#pragma unroll
      for (int j = 0; j < 4; j += 2) set(scores, 4 * i + j, pair(scores, 4 * i + j) + pair(received, j));
    }
    return scores;
  }

  FMHA_DEVICE void apply_range_rules(Scores& scores, const Item& item, ListedTiles::KvTile tile) const {
    const AttentionShape sequence = item_shape(shape_, params_.work, item.rows.batch, item.keys);
    const int position = item.rows.position_of(shape_, Layout::row()), first_key = item.first_key(tile);
    const auto own_position = [&](int) { return position; };
    if constexpr (kHasPairRules) {
      const auto own_head = [&](int) { return item.rows.head_of(shape_, Layout::row()); };
      const PairRows<Layout> pairs(params_.work.pairs, sequence, item.rows.batch, own_head, own_position, first_key);
      pairs.change_scores(scores, shape_.scale_log2);
      if (tile.needs_mask) mask_in_loop(scores, [&](int i) { return pairs.pair_of(i); });
    }
    if (any_lane(!UnmaskedKeys(sequence, position, position).hold(first_key, kSide)))
      Mask<Layout>::of(sequence, sequence.keys, own_position).apply(scores, first_key);
  }

  FMHA_DEVICE float peak_of(const Scores& scores) const {
    float even = scores[0], odd = scores[1];
#pragma unroll
    for (int i = 2; i < Layout::kKeys; i += 2) {
      even = fmaxf(even, scores[i]);
      odd = fmaxf(odd, scores[i + 1]);
    }
    return fmaxf(even, odd) * scale_of_changed_scores(shape_.scale_log2);
  }

  /// A vote, which costs less than the rows' maxima.
  FMHA_DEVICE bool has_outgrown(const Scores& scores) const {
    return any_lane(
        named_barrier_any(Layout::barrier(), Layout::kBarrierThreads, peak_of(scores) > reference_ + kSlack));
  }

  /// A warp has one panel of each span of O.
  FMHA_DEVICE TmemAddress output(int span) const {
    return quarter_.column(span * Config::kSpanColumns / Config::kHalves +
                           first_key_ / kWarpThreads * Panels::kColumns);
  }
  FMHA_DEVICE int column_of(int span) const {
    const int group = first_key_ / kWarpThreads, half = first_key_ / Layout::kKeys % Config::kHalves;
    return (kCtas == 1 ? 4 * span + 2 * half + group : 4 * half + 2 * span + group) * Panels::kColumns;
  }

  FMHA_DEVICE void rebase(const Scores& scores, bool has_output, const Place& last) {
    const float raised = fmaxf(reference_, Layout::max_over_row(peak_of(scores))), factor = ex2(reference_ - raised);
    reference_ = raised;
    sum_ = sum_ * FloatPair::both(factor);
    if (!has_output) return;
    last.wait_released();
    tcgen05_fence_after_sync();
#pragma unroll 1
    for (int i = 0; i < kConfig.spans() * Panels::kColumns; i += Layout::kKeys) {
      const TmemAddress address = output(i / Panels::kColumns).column(i % Panels::kColumns);
      Scores values;
      tmem_load(values, address);
      tmem_wait_loads();
      pin(values);
      scale_rows<RowLayout>(values, {factor});
      tmem_store(address, values);
    }
    tmem_wait_stores();
  }

  FMHA_DEVICE void give_probs(const Scores& scores) {
    Probabilities<Layout::kKeys> probs;

#pragma unroll
    for (int i = 0; i < Layout::kKeys; i += 2) {
      const FloatPair exponents = fma(pair(scores, i), FloatPair::both(scale_of_changed_scores(shape_.scale_log2)),
                                      FloatPair::both(-reference_));
      const FloatPair powers{ex2(exponents.low), ex2(exponents.high)};
      sum_ = sum_ + powers;
      set_pair<kMmaElement>(probs, i, powers.low, powers.high);
    }
#pragma unroll
    for (int chunk = 0; chunk < 2; ++chunk)
      store_shared(shared_.probs(place_, count_) + probs_offset(Layout::first_column(), chunk), probs[chunk]);
    fence_proxy_async();
    arrive_at_leader(shared_.probs_full(count_++));
  }

  FMHA_DEVICE void stage_result(const Item& item, RowTotal total) {
    const bool is_split = item.kv_tiles.split >= 0;
    if (!is_split) total = with_sink(total, shape_, item.rows.head_of(shape_, Layout::row()));
    const float factor = total.inverse_sum * value_scale_;
    const SharedAddress row = staged_row(place_, Layout::row());
    output_full_.wait();
    tcgen05_fence_after_sync();
#pragma unroll 1
    for (int round = 0; round < rounds_of(item); ++round) {
      stored_.wait();
#pragma unroll 1
      for (int i = 0; i < kConfig.spans() * Panels::kColumns; i += kTmemChunkColumns) {
        const int column = column_of(i / Panels::kColumns) + i % Panels::kColumns;
        if (column >= kOperands.hdv || (is_split && column / kRoundColumns != round)) continue;
        Chunk chunk = load_row<kTmemChunkColumns>(output(i / Panels::kColumns).column(i % Panels::kColumns));

#pragma unroll
        for (int j = 0; j < kTmemChunkColumns; j += 2) set(chunk, j, pair(chunk, j) * FloatPair::both(factor));
        if (is_split) {
#pragma unroll
          for (int j = 0; j < kTmemChunkColumns; j += 4)
            store_shared(row + (column % kRoundColumns + j) * u32{sizeof(float)},
                         Floats4{chunk[j], chunk[j + 1], chunk[j + 2], chunk[j + 3]});
        } else {
#pragma unroll
          for (int j = 0; j < kTmemChunkColumns; j += 8)
            store_shared(row + (column + j) * kElementBytes, rounded(&chunk[j]));
        }
      }
      if (threadIdx.x < kSide) store_shared(row + kConfig.staged_log_sum_offset(), total.log2_sum);
      fence_proxy_async();
      __syncwarp();
      if (elect_one()) shared_.signal(Config::kStaged).arrive();
    }
  }

  const Params& params_;
  Shared shared_;
  AttentionShape shape_;
  float value_scale_;
  TmemAddress quarter_;                              ///< of the lanes
  int first_key_ = uniform(Layout::first_column());  ///< the warp's first key
  Signal scores_full_;
  Signal output_full_;
  Signal stored_;
  Place place_;
  u32 count_ = 0;  ///< of KV tiles
  float reference_;
  FloatPair sum_;  ///< of this thread's keys
};

}  // namespace fmha::sm100::latent
