#pragma once

#include "attention/logits.cuh"
#include "attention/store_rows.cuh"
#include "ptx/mma.cuh"
#include "sm80/config.cuh"

namespace fmha::decode {

/// One warp's attention: one or two tiles of 16 rows, over its part of each stage's keys.
class WarpAttention {
 public:
  FMHA_DEVICE WarpAttention(const Share& share, SharedAddress queries, int warp)
      : share_(share),
        queries_(queries),
        key_warp_(warp % kConfig.key_warps),
        first_row_(kConfig.row_warps() == 1 ? 0 : warp / kConfig.key_warps * kConfig.warp_rows()),
        unmasked_(share.shape, share.position_of(first_row_), share.position_of(first_row_ + kConfig.warp_rows() - 1)),
        softmax_(share.shape.scale_log2) {
    unmasked_.end = least(unmasked_.end, share.key_end);
  }

  FMHA_DEVICE void take_queries() {
    if constexpr (kHoldsQueries) {
#pragma unroll
      for (int depth = 0; depth < kDepthSteps; ++depth) held_[depth] = read_queries(0, depth);
    }
  }

  FMHA_DEVICE void attend(SharedAddress stage, int stage_key) {
    const int first_key = key_warp_ * kConfig.warp_keys();
    Scores scores = score(stage, first_key);
    apply_softcap(scores, share_.shape);
    if (!unmasked_.hold(stage_key + first_key, kConfig.warp_keys())) {
      const auto position = [&](int row) { return share_.position_of(row_in_block(row)); };
      Mask<Layout>::of(share_.shape, share_.key_end, position).apply(scores, stage_key + first_key);
    }
    rescale(softmax_.rebase<kSlackLog2>(scores));
    Probabilities<kScores> probs;
    softmax_.add(scores, probs);
    add_values(probs, stage + kConfig.k().bytes(), first_key);
  }

  /// Where the merge looks for it.
  FMHA_DEVICE void leave_result(SharedAddress shared) const {
#pragma unroll
    for (int row = 0; row < (kConfig.tile_m > 8 ? Layout::kRows : 1); ++row) {
      const RowTotal total = softmax_.total(row);
      if (row_in_block(row) >= kConfig.tile_m) continue;
      const SharedAddress result = shared + kConfig.merge().part_offset(key_warp_, row_in_block(row));
      if (QuadLayout::quad_lane() == 0) store_shared(result + kConfig.merge().log_sum_offset(), total.log2_sum);
      const Output& output = output_[row / 2];
#pragma unroll
      for (int i = row % 2 * 2; i < kConfig.o_columns() / 2; i += 4)
        store_shared(result + (QuadLayout::first_column() + QuadLayout::column_of(i)) * u32{sizeof(float)},
                     output[i] * total.inverse_sum, output[i + 1] * total.inverse_sum);
    }
  }

  FMHA_DEVICE void store_result(const AttentionOutputs& outputs) const {
#pragma unroll
    for (int row = 0; row < Layout::kRows; ++row) {
      const int in_block = row_in_block(row);
      const bool wanted = in_block < share_.rows;
      const RowTotal total = with_sink(softmax_.total(row), share_.shape, share_.head_of(in_block));
      store_row<kElement>(share_.row_address(outputs.o, in_block), wanted ? kOperands.hdv : 0, output_[row / 2],
                          row % 2, total.inverse_sum);
      if (wanted && QuadLayout::quad_lane() == 0)
        store_global(share_.row_address(outputs.lse, in_block), total.log2_sum * kLn2);
    }
  }

 private:
  static constexpr int kSide = MmaSyncConfig::kMmaSide;
  static constexpr int kTiles = kConfig.warp_row_tiles();
  static constexpr int kDepthSteps = kConfig.q().columns / kSide;
  static constexpr int kKeySteps = kConfig.warp_keys() / kSide;
  static constexpr int kScores = kTiles * kConfig.warp_keys() / 2;
  static constexpr bool kHoldsQueries = kTiles == 1 && 4 * kDepthSteps + kConfig.o_columns() / 2 + kScores <= 160;
  static constexpr int kSlackLog2 = 8;

  /// Scores lie as [key step][row tile][8], so a thread has two rows of each tile.
  struct Layout : QuadLayout {
    static constexpr int kRows = 2 * kTiles;
    static constexpr int row_of(int index) { return index / 8 % kTiles * 2 + QuadLayout::row_of(index); }
    static constexpr int column_of(int index) { return index / 8 / kTiles * kSide + QuadLayout::column_of(index % 8); }
  };
  using Scores = Registers<float, kScores>;
  using Output = Registers<float, align_up(kConfig.o_columns(), 32) / 2>;

  FMHA_DEVICE int row_in_block(int row) const { return first_row_ + QuadLayout::row_in_warp(row); }

  // A lane's ldmatrix address for a 16x16 square, by the order in which its four quarters are wanted.
  FMHA_DEVICE static int down_then_across(PaddedRows matrix, int row, int column) {
    return matrix.offset(row + lane_index() % 16, column + lane_index() / 16 * 8);
  }
  FMHA_DEVICE static int across_then_down(PaddedRows matrix, int row, int column) {
    return matrix.offset(row + lane_index() % 8 + lane_index() / 16 * 8, column + lane_index() / 8 % 2 * 8);
  }

  FMHA_DEVICE static void mma_16x16x16(float* d, const Words4& a, const Words4& b) {
    mma_16x8x16<kElement>(d, a, b[0], b[1]);
    mma_16x8x16<kElement>(d + 4, a, b[2], b[3]);
  }

  FMHA_DEVICE Words4 read_queries(int tile, int depth) const {
    return ldmatrix(queries_ + down_then_across(kConfig.q(), first_row_ + tile * kSide, depth * kSide));
  }

  FMHA_DEVICE Scores score(SharedAddress keys, int first_key) const {
    Scores scores{};
#pragma unroll
    for (int depth = 0; depth < kDepthSteps; ++depth) {
      Registers<Words4, kTiles> queries;
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile)
        queries[tile] = kHoldsQueries ? held_[depth] : read_queries(tile, depth);
#pragma unroll
      for (int step = 0; step < kKeySteps; ++step) {
        const Words4 square = ldmatrix(keys + across_then_down(kConfig.k(), first_key + step * kSide, depth * kSide));
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile)
          mma_16x16x16(&scores[8 * (step * kTiles + tile)], queries[tile], square);
      }
    }
    return scores;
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
      for (int column = 0; column < kConfig.o_columns(); column += kSide) {
        const int key = first_key + step * kSide;
        const Words4 square = kOperands.v_transposed
                                  ? ldmatrix(values + across_then_down(kConfig.v(), column, key))
                                  : ldmatrix_transposed(values + down_then_across(kConfig.v(), key, column));
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile)
          mma_16x16x16(&output_[tile][column / 2], probs[step * kTiles + tile], square);
      }
  }

  const Share& share_;
  SharedAddress queries_;
  int key_warp_;
  int first_row_;
  UnmaskedKeys unmasked_;
  Softmax<Layout, kElement> softmax_;
  Registers<Words4, kDepthSteps> held_;
  Registers<Output, kTiles> output_{};
};

}  // namespace fmha::decode
