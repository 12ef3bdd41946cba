#pragma once

#include "ptx/float_pair.cuh"
#include "sm100/decode/merge.cuh"
#include "sm100/decode/widening.cuh"

namespace fmha::sm100::decode {

/// A warpgroup's softmax of up to 16 query rows. A thread has one key of S and one column of each span of O, in all
/// rows.
///
/// A row's maximum would cost a reduction over all threads, so it is taken only for an item's first KV tile, and
/// wherever a vote finds that P would grow too large.
class Rows {
 public:
  FMHA_DEVICE Rows(const Params& params, Shared shared, TmemAddress tmem, int warp)
      : params_(params),
        shared_(shared),
        warp_(warp % kWarpgroupWarps),
        group_(kConfig.softmax_groups() == 1 ? 0 : warp / kWarpgroupWarps),
        tmem_(tmem.quarter_of(warp).column(first_row())),
        staging_(shared.staging_ring()) {}

  FMHA_DEVICE void take_keys(const Item& item) {
    const UnmaskedKeys unmasked(item.shape, item.rows.position_of(item.shape, 0),
                                item.rows.position_of(item.shape, item.rows.count - 1));
    AttentionShape scaled = params_.shape;
    own_reference_ = kNoKeyYet;
#pragma unroll
    for (int row = 0; row < kRows; ++row) sums_[row] = 0;
    if constexpr (kOperands.has_scales()) {
      turn_.wait(shared_.scores_full());
      const Floats4 scales = load_shared_floats(shared_.query_scales(items_++));
      (kOperands.softcap ? scaled.cap_slope : scaled.scale_log2) *=
          scales[kScaleOfQ] * scales[kScaleOfK] * (kScalesQueries ? scales[kScaleOfConversion] : 1);
      value_scale_ = scales[kScaleOfV] * kWidenedValuesFactor;
    }

    // A KV tile whose P would be too large is taken again, with its maximum.
    bool wants_maximum = true;
#pragma unroll 1
    for (int kv_tile = 0; kv_tile < item.kv_tiles;) {
      const Item::KvTile tile = item.in_turn(kv_tile);
      PerRow scores = take_scores();
      apply_softcap(scores, scaled);
      if constexpr (kHasPairRules) apply_pair_rules(scores, item, tile, scaled.scale_log2);
      // A pair mask's list knows all masks, which spares the registers of `unmasked`.
      const bool is_plain = kHasPairMask ? !tile.needs_pair_mask && tile.key + kConfig.tile_n <= item.shape.keys
                                         : unmasked.hold(tile.key, kConfig.tile_n);
      if (kHasOneTile || !is_plain) mask(scores, item, tile.key);
      const float scale_log2 = scale_of_changed_scores(scaled.scale_log2);
      if (wants_maximum) rebase(scores, scale_log2, kv_tile > 0);
      to_exponents(scores, scale_log2);
      wants_maximum = !wants_maximum && any_too_large(scores);
      if (wants_maximum) continue;
      give_probs(scores);
      ++kv_tile;
    }
  }

  /// To the storer, to the inboxes of the cluster, or else straight to O or the workspace.
  FMHA_DEVICE void put_results(const Item& item, const Merger& merger) {
    const int own_row = first_row() + lane_index() % kGroupColumns;
    RowTotal total = RowTotal::of(sum_over_group(), own_reference_);
    total.inverse_sum *= value_scale_;
    const Merger::Row own = merger.row(own_row, total);
    const bool is_wanted = lane_index() < min(item.rows.count - first_row(), kRows);
    if constexpr (kConfig.has_storer) staging_.wait_empty();
    if (warp_ == 0 && is_wanted) merger.put_log_sum(own_row, own);
    const u32 of_item = lanes_where(is_wanted);
    const u32 of_second_head = kConfig.tile_heads == 2 ? lanes_where(item.has_second_head(own_row)) : 0;

    wait_for_output();
#pragma unroll
    for (int span = 0; span < kConfig.v_spans(); ++span) {
      const bool is_whole = kConfig.span_m(span) == kUmmaRows;
      const int piece = is_whole ? 2 * warp_ + lane_index() / kHalfLanes : warp_;
      const int column = span * Config::kSpanColumns + column_in_span(piece, lane_index());
      const bool exists = column < kOperands.hdv && (is_whole || lane_index() < kHalfLanes);
      const bool is_second = kConfig.tile_heads == 2 && column >= kConfig.o_columns();
      const u32 wanted = exists ? of_item & (is_second ? of_second_head : ~of_second_head) : 0;
      const Columns output = load_columns(kConfig.output_column(span));
      PerRow values;
#pragma unroll
      for (int row = 0; row < kRows; ++row) values[row] = output[row] * from_lane(own.factor, row);
      merger.put_column(own, first_row(), column - is_second * kConfig.o_columns(), values, wanted);
    }
    if constexpr (kConfig.has_storer) {
      fence_proxy_async();
      __syncwarp();
      if (elect_one()) staging_.full().arrive();
      staging_.advance();
    }
  }

 private:
  static constexpr int kRows = kConfig.group_rows(), kGroupColumns = kConfig.group_columns();
  /// With many rows and many warps, the registers have no room for the references.
  static constexpr bool kSharesReferences = kRows > 8 && kConfig.threads() > 512;
  static constexpr bool kFp8 = kElement == Element::kE4m3;
  /// Where `rebase` puts a row's largest p, and how large any may grow. e4m3 has little room below 1.
  static constexpr float kPeakLog2 = kFp8 ? 3 : 0, kLimitLog2 = kFp8 ? 8 : 14;

  using PerRow = Registers<float, kRows>;
  using Columns = Registers<float, kGroupColumns>;
  enum Exchange : int { kMaxima, kSums, kReferences };

  FMHA_DEVICE int first_row() const { return group_ * kGroupColumns; }
  FMHA_DEVICE static bool has_key() { return kConfig.tile_n == kUmmaRows || lane_index() < kHalfLanes; }
  FMHA_DEVICE int own_key() const { return warp_ * (kConfig.tile_n / kWarpgroupWarps) + lane_index(); }

  FMHA_DEVICE Columns load_columns(int column) const {
    Columns columns;
    tmem_load(columns, tmem_.column(column));
    tmem_wait_loads();
    pin(columns);
    return columns;
  }

  FMHA_DEVICE PerRow take_scores() const {
    turn_.wait(shared_.scores_full());
    tcgen05_fence_after_sync();
    const Columns columns = load_columns(kConfig.scores_column(turn_.buffer));
    PerRow scores;
#pragma unroll
    for (int row = 0; row < kRows; ++row) scores[row] = columns[row];
    return scores;
  }

  /// Each lane knows the query of one row. If each knew all, they would fill its registers.
  FMHA_DEVICE void apply_pair_rules(PerRow& scores, const Item& item, Item::KvTile tile, float scale_log2) const {
    const int own_row = first_row() + lane_index_afresh();
    const int own_head = item.rows.head_of(item.shape, own_row);
    const int own_position = item.rows.position_of(item.shape, own_row);
    const auto pair_in = [&](int row) {
      const int head = from_lane(own_head, row), position = from_lane(own_position, row);
      return PairRows<RowLayout>(
          params_.pairs, item.shape, item.rows.batch, [&](int) { return head; }, [&](int) { return position; },
          tile.key + own_key());
    };
#pragma unroll
    for (int row = 0; kHasScoreFormula && row < kRows; ++row)
      scores[row] = pair_in(row).rescored(scores[row], 0, scale_log2);
    if constexpr (kAlibiHeads > 0) {
      const float slope = alibi_slope_of_scores(own_head, scale_log2), key = float(own_key());
      const float position = float(item.shape.own_key(own_position) - item.shape.first_key - tile.key);
#pragma unroll
      for (int row = 0; row < kRows; ++row)
        scores[row] = fmaf(fabsf(from_lane(position, row) - key), -from_lane(slope, row), scores[row]);
    }
    if (tile.needs_pair_mask) mask_in_loop(scores, [&](int row) { return pair_in(row).pair_of(0); });
  }

  /// The rows that see a key follow each other.
  FMHA_DEVICE void mask(PerRow& scores, const Item& item, int first_key) const {
    const AttentionShape& shape = item.shape;
    const int key = first_key + own_key();
    const auto row_at = [&](int position) {
      return min(max(position, 0), shape.queries) * shape.group.value - item.rows.first - first_row();
    };
    const int begin = key < shape.keys ? row_at(shape.query_begin(key)) : kRows;
    const int end = row_at(shape.query_end(key));
#pragma unroll
    for (int row = 0; row < kRows; ++row)
      if (row < begin || (kOperands.window && row >= end)) scores[row] = -kInfinity;
  }

  FMHA_DEVICE void to_exponents(PerRow& scores, float scale_log2) const {
    Floats4 negated;
#pragma unroll
    for (int row = 0; row < kRows; row += 2) {
      if (row % 4 == 0) negated = negated_references_from(row);
      if (row + 1 < kRows) {
        const FloatPair pair =
            fma({scores[row], scores[row + 1]}, FloatPair::both(scale_log2), {negated[row % 4], negated[row % 4 + 1]});
        scores[row] = pair.low;
        scores[row + 1] = pair.high;
      } else {
        scores[row] = fmaf(scores[row], scale_log2, negated[row % 4]);
      }
    }
  }

  FMHA_DEVICE bool any_too_large(const PerRow& exponents) const {
    float largest = exponents[0];
#pragma unroll
    for (int row = 1; row < kRows; ++row) largest = fmaxf(largest, exponents[row]);
    return any_in_barrier(kFirstGroupBarrier + group_, kWarpgroupThreads, has_key() && largest > kLimitLog2);
  }

  FMHA_DEVICE SharedAddress exchanged(Exchange exchange, int row) const {
    return shared_.base + kConfig.exchange_offset(exchange, first_row() + row);
  }
  FMHA_DEVICE void offer(Exchange exchange, int row, float value) const {
    store_shared(exchanged(exchange, row) + warp_ * u32{sizeof(float)}, value);
  }
  /// What each warp has offered for the row with this lane's index.
  FMHA_DEVICE Floats4 offers(Exchange exchange) const {
    named_barrier_sync(kFirstGroupBarrier + group_, kWarpgroupThreads);
    return load_shared_floats(exchanged(exchange, min(lane_index(), kRows - 1)));
  }

  /// Of the row with this lane's index. With each shuffle, a lane hands half of its rows to its partner.
  FMHA_DEVICE float sum_over_group() const {
    constexpr int kSpread = kRows > 8 ? 16 : kRows > 4 ? 8 : kRows > 2 ? 4 : kRows;
    float sums[kSpread];
#pragma unroll
    for (int row = 0; row < kSpread; ++row) sums[row] = row < kRows ? sums_[row] : 0;
#pragma unroll
    for (int half = kSpread / 2; half > 0; half /= 2) {
      const bool is_upper = lane_index() & half;
#pragma unroll
      for (int row = 0; row < kSpread / 2; ++row)
        if (row < half)
          sums[row] =
              (is_upper ? sums[row + half] : sums[row]) + shuffle_xor(is_upper ? sums[row] : sums[row + half], half);
    }
#pragma unroll
    for (int distance = kSpread; distance < kConfig.tile_n / kWarpgroupWarps; distance *= 2)
      sums[0] += shuffle_xor(sums[0], distance);
    if (lane_index() < kRows) offer(kSums, lane_index(), sums[0]);
    const Floats4 warps = offers(kSums);
    return (warps[0] + warps[1]) + (warps[2] + warps[3]);
  }

  /// Likewise.
  FMHA_DEVICE float max_over_group(PerRow scores) const {
#pragma unroll
    for (int row = 0; row < kRows; ++row) scores[row] = max_over_warp(has_key() ? scores[row] : -kInfinity);
#pragma unroll
    for (int row = 0; row < kRows; ++row)
      if (lane_index() == 0) offer(kMaxima, row, scores[row]);
    const Floats4 warps = offers(kMaxima);
    return fmaxf(fmaxf(warps[0], warps[1]), fmaxf(warps[2], warps[3]));
  }

  FMHA_DEVICE void rebase(const PerRow& scores, float scale_log2, bool has_output) {
    const float maximum = max_over_group(scores);
    const float raised = fmaxf(own_reference_, maximum * scale_log2 - kPeakLog2);
    if (has_output) rescale(ex2(own_reference_ - raised));
    own_reference_ = raised;
    if constexpr (kSharesReferences) {
      if (lane_index() < kGroupColumns) store_shared(shared_references() + lane_index() * u32{sizeof(float)}, -raised);
      __syncwarp();
    } else {
#pragma unroll
      for (int row = 0; row < kRows; ++row) negated_references_[row / 4][row % 4] = from_lane(-raised, row);
    }
  }

  /// The warp's own copy.
  FMHA_DEVICE SharedAddress shared_references() const {
    return shared_.base + kConfig.exchange_offset(kReferences, first_row()) +
           warp_ * kGroupColumns * u32{sizeof(float)};
  }
  FMHA_DEVICE Floats4 negated_references_from(int row) const {
    return kSharesReferences ? load_shared_floats(shared_references() + row * u32{sizeof(float)})
                             : negated_references_[row / 4];
  }

  FMHA_DEVICE void rescale(float own_factor) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) sums_[row] *= from_lane(own_factor, row);
    wait_for_output();
#pragma unroll 1
    for (int span = 0; span < kConfig.v_spans(); ++span) {
      Columns output = load_columns(kConfig.output_column(span));
#pragma unroll
      for (int row = 0; row < kRows; ++row) output[row] *= from_lane(own_factor, row);
      tmem_store(tmem_.column(kConfig.output_column(span)), output);
    }
    tmem_wait_stores();
  }

  FMHA_DEVICE void wait_for_output() const {
    turn_.before(1).wait(shared_.output_full());
    tcgen05_fence_after_sync();
  }

  FMHA_DEVICE void give_probs(const PerRow& exponents) {
    Probabilities<kGroupColumns, kElement> probs{};
#pragma unroll
    for (int row = 0; row < kRows; row += 2) {
      const bool is_pair = row + 1 < kRows;
      const float low = ex2(exponents[row]), high = is_pair ? ex2(exponents[row + 1]) : 0;
      if (is_pair) {
        const FloatPair sums = FloatPair{sums_[row], sums_[row + 1]} + FloatPair{low, high};
        sums_[row] = sums.low;
        sums_[row + 1] = sums.high;
      } else {
        sums_[row] += low;
      }
      set_pair<kElement, RowLayout>(probs, row, low, high);
    }
    if constexpr (!kHasOneTile) turn_.before(kConfig.buffers).wait(shared_.output_full());
    constexpr int kChunks = sizeof(probs) / sizeof(Words4), kBlockBytes = 8 * Config::kStripBytes;
    const u32 key = own_key();
    const SharedAddress to = shared_.probs(turn_) + key / 8 * kConfig.p_strip_bytes() + key % 8 * Config::kStripBytes;
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk)
      if (has_key()) store_shared(to + (group_ * kChunks + chunk) * kBlockBytes, probs[chunk]);
    fence_proxy_async();
    tcgen05_fence_before_sync();
    __syncwarp();
    if (elect_one()) turn_.barrier(shared_.probs_full()).arrive();
    turn_.advance();
  }

  const Params& params_;
  Shared shared_;
  int warp_;  ///< in the group
  int group_;
  TmemAddress tmem_;  ///< the warp's lanes, from the group's first column on

  Ring<1> staging_;
  Turn turn_;
  u32 items_ = 0;
  float value_scale_ = 1;
  float own_reference_;  ///< of the row with this lane's index
  Floats4 negated_references_[ceil_div(kRows, 4)];
  PerRow sums_;  ///< of this thread's keys
};

/// For the softmax warps, which also free tensor memory.
FMHA_DEVICE void attend(const Params& params, Shared shared, TmemAddress tmem, int warp) {
  Rows rows(params, shared, tmem, warp);

  const auto free_tmem = [&] {
    tcgen05_fence_before_sync();
    named_barrier_sync(kSoftmaxBarrier, kSoftmaxThreads);
    tcgen05_fence_after_sync();
    if (warp == kTmemWarp) tmem_dealloc(tmem, kConfig.tmem_columns());
  };
  for_each_item(params, [&](const Item& item) {
    const Merger merger(params, shared, Unit::of(params, item));
    rows.take_keys(item);
    rows.put_results(item, merger);
    // The last item's MMAs have ended, so tensor memory can go while the others' results are on their way.
    if constexpr (kHasOneItem) free_tmem();
    if constexpr (!kConfig.has_storer) merger.run();
  });
  if constexpr (!kHasOneItem) free_tmem();
}

}  // namespace fmha::sm100::decode
