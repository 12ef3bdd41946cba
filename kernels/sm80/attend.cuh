#pragma once

#include "attention/logits.cuh"
#include "attention/scales.cuh"
#include "attention/store_rows.cuh"
#include "sm80/fragments.cuh"

namespace fmha::decode {

/// One warp's attention: one or two tiles of 16 rows, over its part of each stage's keys and of the columns.
class WarpAttention {
 public:
  FMHA_DEVICE WarpAttention(const Split& split, const PairTables& tables, SharedAddress shared, int warp)
      : split_(split),
        tables_(tables),
        shape_(with_score_scales(split.shape)),
        shared_(shared),
        warp_(warp),
        key_warp_(warp / kColumnWarps % kConfig.key_warps),
        first_row_(kConfig.row_warps() == 1 ? 0 : warp / kColumnWarps / kConfig.key_warps * kConfig.warp_rows()),
        unmasked_(shape_, split.position_of(first_row_), split.position_of(first_row_ + kConfig.warp_rows() - 1)),
        softmax_(scale_of_changed_scores(shape_.scale_log2)) {
    unmasked_.end = min(unmasked_.end, split.key_end);
  }

  FMHA_DEVICE void take_queries() {
    if constexpr (kHoldsQueries) {
#pragma unroll
      for (int depth = 0; depth < kDepthSteps; ++depth) held_[depth] = query_square(0, depth);
    }
  }

  /// For the whole CTA.
  FMHA_DEVICE void attend(SharedAddress stage, int stage_key) {
    const int first_key = key_warp_ * kConfig.warp_keys();
    const u64 named = split_.named_slots<kConfig.warp_keys()>(stage_key + first_key);
    Scores scores = score(stage, first_key);
    if constexpr (kColumnWarps > 1) sum_over_column_warps(scores);
    apply_softcap(scores, shape_);
    if constexpr (kHasPairRules) apply_pair_rules(scores, stage_key + first_key);
    if constexpr (kOperands.topk) {
      mask_unnamed<Layout>(scores, named);
    } else if (!unmasked_.hold(stage_key + first_key, kConfig.warp_keys())) {
      const auto position = [&](int row) { return split_.position_of(row_in_cta(row)); };
      Mask<Layout>::of(shape_, split_.key_end, position).apply(scores, stage_key + first_key);
    }
    rescale(softmax_.rebase<kSlackLog2>(scores));
    Probabilities<kScores> probs;
    softmax_.add(scores, probs);
    add_values(probs, stage + kConfig.v_offset(), first_key);
  }

  /// After the last stage.
  FMHA_DEVICE void finish() {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) restore_column_order(output_[tile]);
  }

  /// Where the merge looks for it.
  FMHA_DEVICE void leave_result() const {
#pragma unroll
    for (int row = 0; row < (kConfig.tile_m > 8 ? Layout::kRows : 1); ++row) {
      const RowTotal total = softmax_.total(row);
      if (row_in_cta(row) >= kConfig.tile_m) continue;
      const SharedAddress result = shared_ + kConfig.merge().partial_offset(key_warp_, row_in_cta(row));
      if (writes_log_sums()) store_shared(result + kConfig.merge().log_sum_offset(), total.log2_sum);
      const Output& output = output_[row / 2];
#pragma unroll
      for (int i = row % 2 * 2; i < kColumns / 2; i += 4) {
        const int column = first_column() + QuadLayout::first_column() + QuadLayout::column_of(i);
        if (kColumnWarps == 1 || column < kOperands.hdv)
          store_shared(result + column * u32{sizeof(float)}, output[i] * total.inverse_sum,
                       output[i + 1] * total.inverse_sum);
      }
    }
  }

  FMHA_DEVICE void store_result(const AttentionOutputs& outputs) const {
#pragma unroll
    for (int row = 0; row < Layout::kRows; ++row) {
      const int cta_row = row_in_cta(row);
      const bool wanted = cta_row < split_.rows;
      const RowTotal total = with_sink(softmax_.total(row), shape_, split_.head_of(cta_row));
      store_row<kOperands.output()>(split_.row_address(outputs.o, cta_row) + first_column() * kElementBytes,
                                    wanted ? min(kOperands.hdv - first_column(), kColumns) : 0, output_[row / 2],
                                    row % 2, total.inverse_sum * load_scale(shape_, kScaleOfV));
      if (wanted && writes_log_sums()) store_global(split_.row_address(outputs.lse, cta_row), total.log2_sum * kLn2);
    }
  }

 private:
  static constexpr int kTiles = kConfig.warp_row_tiles();
  static constexpr int kColumnWarps = kConfig.column_warps;
  static constexpr int kColumns = kConfig.o_columns() / kColumnWarps;
  static constexpr int kDepthSteps = kConfig.q_columns() / kColumnWarps / kSide;
  static constexpr int kKeySteps = kConfig.warp_keys() / kSide;
  static constexpr int kScores = kTiles * kConfig.warp_keys() / 2;
  static constexpr bool kHoldsQueries = kTiles == 1 && 4 * kDepthSteps + kColumns / 2 + kScores <= 160;
  static constexpr int kSlackLog2 = 8;

  /// Scores lie as [key step][row tile][8], so a thread has two rows of each tile.
  struct Layout : QuadLayout {
    static constexpr int kRows = 2 * kTiles;
    static constexpr int row_of(int index) { return index / 8 % kTiles * 2 + QuadLayout::row_of(index); }
    static constexpr int column_of(int index) { return index / 8 / kTiles * kSide + KeyOrder::column_of(index % 8); }
    FMHA_DEVICE static int first_column() { return KeyOrder::first_column(); }
  };
  using Scores = Registers<float, kScores>;
  using Output = Registers<float, align_up(kColumns, 32) / 2>;

  FMHA_DEVICE int row_in_cta(int row) const { return first_row_ + QuadLayout::row_in_warp(row); }
  FMHA_DEVICE int column_warp() const { return u32(warp_) % kColumnWarps; }
  FMHA_DEVICE int first_column() const { return column_warp() * kColumns; }
  FMHA_DEVICE int column_at(int depth) const { return (column_warp() * kDepthSteps + depth) * kSide; }
  FMHA_DEVICE bool writes_log_sums() const { return QuadLayout::quad_lane() == 0 && column_warp() == 0; }

  FMHA_DEVICE Words4 query_square(int tile, int depth) const {
    return read_queries(shared_ + kConfig.q_offset(), first_row_ + tile * kSide, column_at(depth));
  }

  FMHA_DEVICE Scores score(SharedAddress keys, int first_key) const {
    Scores scores{};
#pragma unroll
    for (int depth = 0; depth < kDepthSteps; ++depth) {
      Registers<Words4, kTiles> queries;
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile)
        queries[tile] = kHoldsQueries ? held_[depth] : query_square(tile, depth);
#pragma unroll
      for (int step = 0; step < kKeySteps; ++step) {
        const Words4 square = read_keys(keys, first_key + step * kSide, column_at(depth));
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile)
          multiply_squares(&scores[8 * (step * kTiles + tile)], queries[tile], square);
      }
    }
    return scores;
  }

  FMHA_DEVICE void apply_pair_rules(Scores& scores, int first_key) const {
    const auto head = [&](int row) { return split_.head_of(row_in_cta(row)); };
    const auto position = [&](int row) { return split_.position_of(row_in_cta(row)); };
    const PairRows<Layout> rows(tables_, shape_, split_.batch, head, position, first_key);
    rows.change_scores(scores, shape_.scale_log2);
    if (split_.skips.needs_mask(first_key, kConfig.warp_keys())) rows.mask(scores);
  }

  /// Each has summed over its own columns of Q and K. All add in one order, and so go on with the same bits.
  FMHA_DEVICE void sum_over_column_warps(Registers<float, kScores>& scores) const {
    const auto place = [&](int warp, int index) {
      return shared_ + kConfig.exchange_offset(warp) + (index * kWarpThreads + 4 * lane_index()) * u32{sizeof(float)};
    };
#pragma unroll
    for (int i = 0; i < kScores; i += 4)
      store_shared(place(warp_, i), Floats4{scores[i], scores[i + 1], scores[i + 2], scores[i + 3]});
    __syncthreads();
#pragma unroll
    for (int other = 0; other < kColumnWarps; ++other)
#pragma unroll
      for (int i = 0; i < kScores; i += 4) {
        const Floats4 partial = load_shared_floats(place(warp_ - column_warp() + other, i));
#pragma unroll
        for (int j = 0; j < 4; ++j) scores[i + j] = other == 0 ? partial[j] : scores[i + j] + partial[j];
      }
  }

  FMHA_DEVICE void rescale(const PerRow<Layout>& factors) {
    bool changed = false;
#pragma unroll
    for (int row = 0; row < Layout::kRows; ++row) changed |= factors[row] != 1;
    if (!any_lane(changed)) return;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile)
      scale_rows<QuadLayout>(output_[tile], {factors[2 * tile], factors[2 * tile + 1]});
  }

  FMHA_DEVICE void add_values(const Probabilities<kScores>& probs, SharedAddress values, int first_key) {
#pragma unroll
    for (int step = 0; step < kKeySteps; ++step)
#pragma unroll
      for (int column = 0; column < kColumns; column += kSide) {
        const Words4 square = read_values(values, first_key + step * kSide, first_column() + column);
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile)
          multiply_squares(&output_[tile][column / 2], probs[step * kTiles + tile], square);
      }
  }

  const Split& split_;
  const PairTables& tables_;
  AttentionShape shape_;
  SharedAddress shared_;
  int warp_;
  int key_warp_;
  int first_row_;
  UnmaskedKeys unmasked_;
  Softmax<Layout, kMmaElement> softmax_;
  Registers<Words4, kDepthSteps> held_;
  Registers<Output, kTiles> output_{};
};

}  // namespace fmha::decode
