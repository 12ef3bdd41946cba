#pragma once

#include "attention/logits.cuh"
#include "attention/scales.cuh"
#include "sm100/latent/shared.cuh"
#include "sm100/stages.cuh"

namespace fmha::sm100::latent {

/// How a folded result lies in warps 0 to 3: threads t and t + 64 each have one half of row t.
struct HalfRowLayout : RowLayout {
  static constexpr int kKeys = kSide / Config::kHalves;

  FMHA_DEVICE static int row() { return threadIdx.x % kSide; }
  FMHA_DEVICE static int half() { return threadIdx.x / kSide; }
  FMHA_DEVICE static int first_column() { return half() * kKeys; }

  FMHA_DEVICE static float max_over_row(float value) { return fmaxf(value, from_other_half(value)); }
  FMHA_DEVICE static float sum_over_row(float value) { return value + from_other_half(value); }

 private:
  FMHA_DEVICE static float from_other_half(float value) {
    constexpr int kFirstBarrier = 1;  // 0 is __syncthreads
    const int barrier = kFirstBarrier + row() / kWarpThreads;
    const SharedAddress exchange = dynamic_shared_memory() + kConfig.exchange_offset();
    store_shared(exchange + threadIdx.x * u32{sizeof(float)}, value);
    named_barrier_sync(barrier, Config::kHalves * kWarpThreads);
    const float other = load_shared_float(exchange + (threadIdx.x ^ kSide) * u32{sizeof(float)});
    named_barrier_sync(barrier, Config::kHalves * kWarpThreads);
    return other;
  }
};

/// A warp that turns its quarter of S into P, keeps its quarter of O in scale, and writes it out.
class Rows {
 public:
  FMHA_DEVICE Rows(const Params& params, Shared shared, TmemAddress quarter)
      : params_(params),
        shared_(shared),
        shape_(with_score_scales(params.shape)),
        quarter_(quarter),
        scores_ring_(shared.scores_ring()),
        output_full_(shared.output_full()) {}

  FMHA_DEVICE void run() {
    for_each_item(params_, [&](const Item& item) {
      RowSoftmax softmax(shape_.scale_log2);
#pragma unroll 1
      for (int kv_tile = item.kv_tiles.begin; kv_tile < item.kv_tiles.end; ++kv_tile)
        give_probs(softmax, take_scores(item, kv_tile), kv_tile > item.kv_tiles.begin);
      const RowTotal total = softmax.total(0);
      output_full_.take();
      if (item.kv_tiles.split < 0)
        store_result(item.rows, total);
      else
        store_split(item.rows, item.kv_tiles.split, total);
    });
  }

 private:
  using Layout = HalfRowLayout;
  using RowSoftmax = Softmax<Layout, kMmaElement>;
  using Scores = Registers<float, Layout::kKeys>;

  /// Capped and masked.
  FMHA_DEVICE Scores take_scores(const Item& item, int kv_tile) {
    // The look-up of the index runs under the wait.
    const int index = item.is_topk(kv_tile) ? item.key_in(params_, kv_tile, Layout::first_column() + lane_index()) : 0;
    scores_ring_.wait_full();
    tcgen05_fence_after_sync();
    Scores scores = load_row<Layout::kKeys>(quarter_.column(kConfig.scores_column(scores_ring_.stage())));
    scores_ring_.advance();

    apply_softcap(scores, shape_);
    if (item.is_topk(kv_tile)) {
      mask_unnamed<RowLayout>(scores, lanes_where(index != kNoKey));
    } else {
      const AttentionShape sequence = shape_.of({.keys = item.keys.end, .diagonal = item.keys.diagonal});
      const int position = item.rows.position_of(shape_, Layout::row());
      if (any_lane(!UnmaskedKeys(sequence, position, position).hold(item.first_key(kv_tile), kSide)))
        Mask<Layout>::of(sequence, sequence.keys, [&](int) { return position; }).apply(scores, item.first_key(kv_tile));
    }
    return scores;
  }

  /// The exponentials run under the P V before, which must end before P and O can change.
  FMHA_DEVICE void give_probs(RowSoftmax& softmax, const Scores& scores, bool follows_tile) {
    const float factor = softmax.rebase<kSlackLog2<kMmaElement>>(scores)[0];
    Probabilities<Layout::kKeys> probs;
    softmax.add(scores, probs);
    if (follows_tile) {
      output_full_.take();
      rescale_output<kConfig.output_columns()>(quarter_, factor);
    }
#pragma unroll
    for (int key = 0; key < Layout::kKeys; key += 8)
      store_shared(shared_.probs() + kConfig.p().offset(Layout::row(), Layout::first_column() + key), probs[key / 8]);
    fence_proxy_async();
    shared_.probs_full().give();
  }

  /// Calls `take(column, values)` for each 8 columns of the thread's half row of O, if the row is there.
  template <class Take>
  FMHA_DEVICE void drain(const PackedRows& rows, float inverse_sum, Take take) const {
    const float factor = inverse_sum * load_scale(shape_, kScaleOfV);
    drain_output<kConfig.output_columns()>(quarter_, factor, [&](int folded, const float* values) {
      const int column = kConfig.unfolded(folded, Layout::half());
      if (Layout::row() < rows.count && column < kOperands.hdv) take(column, values);
    });
  }

  FMHA_DEVICE static bool writes_log_sum(const PackedRows& rows) {
    return Layout::half() == 0 && Layout::row() < rows.count;
  }

  FMHA_DEVICE void store_result(const PackedRows& rows, RowTotal total) const {
    total = with_sink(total, shape_, rows.head_of(shape_, Layout::row()));
    const u64 output = rows.address(params_.outputs.o, shape_, Layout::row());
    drain(rows, total.inverse_sum,
          [&](int column, const float* values) { store_global(output + column * kElementBytes, rounded(values)); });
    if (writes_log_sum(rows))
      store_global(rows.address(params_.outputs.lse, shape_, Layout::row()), total.log2_sum * kLn2);
  }

  /// For attention/merge_parts.cu.
  FMHA_DEVICE void store_split(const PackedRows& rows, int split, const RowTotal& total) const {
    const Partials& partials = params_.work.partials;
    const u64 output = partials.values_of(split, Layout::row(), kOperands.hdv);
    drain(rows, total.inverse_sum, [&](int column, const float* values) {
#pragma unroll
      for (int i = 0; i < 8; i += 4)
        store_global(output + (column + i) * sizeof(float),
                     Floats4{values[i], values[i + 1], values[i + 2], values[i + 3]});
    });
    if (writes_log_sum(rows)) store_global(partials.log_sum_of(split, Layout::row()), total.log2_sum);
  }

  const Params& params_;
  Shared shared_;
  AttentionShape shape_;
  TmemAddress quarter_;  ///< of the lanes
  StageRing scores_ring_;
  Handover output_full_;
};

}  // namespace fmha::sm100::latent
