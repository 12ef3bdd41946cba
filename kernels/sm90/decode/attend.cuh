#pragma once

#include "attention/mask.cuh"
#include "attention/softmax.cuh"
#include "ptx/memory.cuh"
#include "ptx/mma.cuh"
#include "sm90/decode/config.cuh"

namespace fmha::decode {

/// One warp's attention: 16 rows, over its part of each stage's keys.
class WarpAttention {
 public:
  FMHA_DEVICE WarpAttention(const Params& params, const Share& share, int warp)
      : key_warp_(warp % kConfig.key_warps),
        first_row_(kConfig.row_warps() == 1 ? 0 : warp / kConfig.key_warps * kSide),
        softmax_(params.shape.scale_log2) {
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) {
      const int position = share.position_of(params.shape, first_row_ + QuadLayout::row_in_warp(row));
      mask_.key_end[row] = least(params.shape.key_end(position), share.key_end);
    }
  }

  FMHA_DEVICE void take_queries(SharedAddress q) {
#pragma unroll
    for (int step = 0; step < kDepthSteps; ++step)
      queries_[step] = ldmatrix(q + down_then_across(kConfig.q(), first_row_, step * kSide));
  }

  FMHA_DEVICE void attend(SharedAddress stage, int stage_key) {
    const int first_key = key_warp_ * kConfig.warp_keys();
    Scores scores = score(stage, first_key);
    mask_.apply(scores, stage_key + first_key);
    scale_rows<QuadLayout>(output_, softmax_.rebase(scores));
    Probabilities<kScores> probs;
    softmax_.add(scores, probs);
    add_values(probs, stage + kConfig.k().bytes(), first_key);
  }

  FMHA_DEVICE void leave_result(SharedAddress shared) const {
#pragma unroll
    for (int row = 0; row < (kConfig.tile_m > 8 ? 2 : 1); ++row) {
      const RowTotal total = softmax_.total(row);
      const int block_row = first_row_ + QuadLayout::row_in_warp(row);
      if (block_row >= kConfig.tile_m) continue;
      const SharedAddress result = shared + kConfig.merge().part_offset(key_warp_, block_row);
      if (QuadLayout::quad_lane() == 0) store_shared(result + kConfig.merge().log_sum_offset(), total.log2_sum);
#pragma unroll
      for (int i = 2 * row; i < kOutputs; i += 4)
        store_shared(result + (QuadLayout::first_column() + QuadLayout::column_of(i)) * u32{sizeof(float)},
                     output_[i] * total.inverse_sum, output_[i + 1] * total.inverse_sum);
    }
  }

 private:
  static constexpr int kSide = Sm90DecodeConfig::kMmaSide;
  static constexpr int kDepthSteps = kConfig.q().columns / kSide;
  static constexpr int kKeySteps = kConfig.warp_keys() / kSide;
  static constexpr int kScores = kConfig.warp_keys() / 2;
  static constexpr int kOutputs = kConfig.o_columns() / 2;
  using Scores = Registers<float, kScores>;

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

  FMHA_DEVICE Scores score(SharedAddress keys, int first_key) const {
    Scores scores{};
#pragma unroll
    for (int depth = 0; depth < kDepthSteps; ++depth)
#pragma unroll
      for (int step = 0; step < kKeySteps; ++step)
        mma_16x16x16(&scores[8 * step], queries_[depth],
                     ldmatrix(keys + across_then_down(kConfig.k(), first_key + step * kSide, depth * kSide)));
    return scores;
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
        mma_16x16x16(&output_[column / 2], probs[step], square);
      }
  }

  int key_warp_;
  int first_row_;
  Mask<QuadLayout> mask_;
  Softmax<QuadLayout, kElement> softmax_;
  Registers<Words4, kDepthSteps> queries_;
  Registers<float, kOutputs> output_{};
};

}  // namespace fmha::decode
