// sm100-decode: the six-warp pipeline for few query rows. The query heads of a KV head are packed into the rows of
// one CTA, the keys are split over CTAs, and the splits merge within the launch.
// Under an fp8 cache, warps 2, 3, 5 and 6 load and widen it.

#include "attention/decode/combine.cuh"
#include "sm100/decode/loads.cuh"

namespace fmha::sm100 {

__device__ constexpr MergeLayout kMerge = kLayout.merge(FMHA_TILE_M, FMHA_CLUSTER);
static_assert(kMerge.tile_m <= kSoftmaxThreads);
static_assert(kMerge.partial_offset(1, 0) <= kLayout.k_barriers_offset(), "the results would overwrite the barriers");

/// For a softmax warp that has rows. It leaves them where the merge looks.
FMHA_DEVICE void attend(const DecodeParams& params, const Split& split, const KeyRange& range, Pipeline& pipeline,
                        int warp) {
  const int row = threadIdx.x;
  auto mask = Mask<RowLayout>::of(split.shape, split.key_end, [&](int) { return split.position_of(row); });
  if constexpr (kOperands.paged) mask.key_begin[0] = max(mask.key_begin[0], split.key_begin);
  const RowTotal total = pipeline.softmax_kv_tiles(warp, range, split.shape, mask);

  const TmemAddress output = pipeline.take_output(warp);
  const SharedAddress result = dynamic_shared_memory() + kMerge.partial_offset(0, row);
  drain_output(output, total.inverse_sum, [&](int column, const float* values) {
#pragma unroll
    for (int i = 0; i < 8; i += 2)
      if (row < split.rows) store_shared(result + (column + i) * u32{sizeof(float)}, values[i], values[i + 1]);
  });
  if (row < split.rows) store_shared(result + kMerge.log_sum_offset(), total.log2_sum);
}

extern "C" __global__ __launch_bounds__(kLayout.threads()) void sm100_decode(
    const __grid_constant__ DecodeParams params, const __grid_constant__ TensorMap k,
    const __grid_constant__ TensorMap v) {
  const Split split(params, kMerge.tile_m);
  if (split.is_spare()) return;
  // A box must lie in one page, so behind a window it may start in the split before.
  const int first_key = kOperands.paged ? split.key_begin / kBoxRows * kBoxRows : split.key_begin;
  const auto range = KeyRange::covering(split.batch, split.kv_head, first_key, split.key_end);
  const decode::Combiner<kMerge> combiner(params, split, dynamic_shared_memory());

  Pipeline pipeline(/*query_arrivals=*/kSoftmaxThreads);
  const int warp = warp_index();
  if (warp == PipelineLayout::kMmaWarp) {
    if (elect_one()) pipeline.multiply_kv_tiles(range.kv_tiles);
  } else if (warp >= kLayout.softmax_warps()) {
    if constexpr (kLayout.widens())
      load_widened(params, split, range, pipeline, warp - kLayout.softmax_warps() - (warp > PipelineLayout::kMmaWarp));
    else if constexpr (kOperands.clips())
      load_in_boxes(params, split, k, v, range, pipeline);
    else if (elect_one())
      pipeline.load_kv_tiles(k, v, range);
  } else {
    copy_queries(params, split, pipeline);
    if (warp * kWarpThreads < split.rows)
      attend(params, split, range, pipeline, warp);
    else
      pipeline.idle_through(warp, range.kv_tiles);
  }
  __syncwarp();
  pipeline.close();
  combiner.run();
}

}  // namespace fmha::sm100
