// sm100-decode: the six-warp pipeline for few query rows. The query heads of a KV head are packed into the rows of
// one block, the keys are split over blocks, and the splits merge within the launch.

#include "attention/decode/combine.cuh"
#include "attention/key_boxes.cuh"
#include "sm100/pipeline.cuh"

namespace fmha::sm100 {

using decode::Share;

constexpr MergeLayout kMerge = kLayout.merge(FMHA_TILE_M, FMHA_CLUSTER);
constexpr int kBoxRows = FMHA_BOX_ROWS;
constexpr int kSoftmaxThreads = PipelineLayout::kSoftmaxWarps * kWarpThreads;
static_assert(kMerge.part_offset(1, 0) <= kLayout.k_barriers_offset(), "the results would overwrite the barriers");

/// For the softmax warps. A tensor map's box could pack only groups that divide the tile.
FMHA_DEVICE void copy_queries(const DecodeParams& params, const Share& share, const Pipeline& pipeline) {
  constexpr int kChunkColumns = 8;
  constexpr int kChunksPerRow = kQ.steps() * Panels::kStepColumns / kChunkColumns;
  for (int chunk = threadIdx.x; chunk < kUmmaRows * kChunksPerRow; chunk += kSoftmaxThreads) {
    const int row = chunk / kChunksPerRow;
    const int column = chunk % kChunksPerRow * kChunkColumns;
    cp_async_16(pipeline.queries() + kQ.offset(row, column), share.row_address(params.q, row) + column * kElementBytes,
                row < share.rows && column < kQ.columns ? kChunkColumns * kElementBytes : 0);
  }
  cp_async_commit();
  cp_async_wait<0>();
  fence_proxy_async();
  pipeline.queries_full().arrive();
}

/// For the whole TMA warp, in place of `Pipeline::load_blocks` for a ragged batch or a paged cache.
FMHA_DEVICE void load_in_boxes(const DecodeParams& params, const Share& share, const TensorMap& k, const TensorMap& v,
                               const KeyRange& range, const Pipeline& pipeline) {
  StageRing keys = pipeline.k_ring(), values = pipeline.v_ring();
  for (int block = 0; block < range.blocks; ++block, keys.advance(), values.advance()) {
    const KeyBoxes<kUmmaKeys, kBoxRows> boxes(params.pages, share.shape, range.batch, range.key(block));
    const auto fill = [&](const StageRing& ring, SharedAddress stage, Panels matrix, const TensorMap& map) {
      ring.wait_empty();
      if (elect_one()) ring.full().arrive_expecting(matrix.bytes());
      __syncwarp();
      boxes.for_each(range.kv_head, [&](int row, const BoxCorner& corner) {
        load_boxes(stage + row * Panels::kRowBytes, matrix, map, corner, ring.full());
      });
    };
    fill(keys, pipeline.k_stage(keys), kK, k);
    fill(values, pipeline.v_stage(values), kV, v);
  }
}

/// For a softmax warp that has rows. It leaves them where the merge looks.
FMHA_DEVICE void attend(const DecodeParams& params, const Share& share, const KeyRange& range, Pipeline& pipeline,
                        int warp) {
  const int row = threadIdx.x;
  auto mask = Mask<RowLayout>::of(share.shape, share.key_end, [&](int) { return share.position_of(row); });
  if constexpr (kOperands.paged) mask.key_begin[0] = greatest(mask.key_begin[0], share.key_begin);
  const RowTotal total = pipeline.softmax_blocks(warp, range, share.shape, mask);

  const TmemAddress output = pipeline.take_output(warp);
  const SharedAddress result = dynamic_shared_memory() + kMerge.part_offset(0, row);
  drain_output(output, total.inverse_sum, [&](int column, const float* values) {
#pragma unroll
    for (int i = 0; i < 8; i += 2)
      if (row < share.rows) store_shared(result + (column + i) * u32{sizeof(float)}, values[i], values[i + 1]);
  });
  if (row < share.rows) store_shared(result + kMerge.log_sum_offset(), total.log2_sum);
}

extern "C" __global__ __launch_bounds__(PipelineLayout::kThreads) void sm100_decode(
    const __grid_constant__ DecodeParams params, const __grid_constant__ TensorMap k,
    const __grid_constant__ TensorMap v) {
  const Share share(params, kMerge.tile_m);
  if (share.is_spare()) return;
  // A box must lie in one page, so behind a window it may start in the split before.
  const int first_key = kOperands.paged ? share.key_begin / kBoxRows * kBoxRows : share.key_begin;
  const auto range = KeyRange::covering(share.batch, share.kv_head, first_key, share.key_end);
  const decode::Combiner<kMerge> combiner(params, share, dynamic_shared_memory());

  Pipeline pipeline(/*query_arrivals=*/kSoftmaxThreads);
  const int warp = warp_index();
  if (warp == PipelineLayout::kTmaWarp) {
    if constexpr (kOperands.clips())
      load_in_boxes(params, share, k, v, range, pipeline);
    else if (elect_one())
      pipeline.load_blocks(k, v, range);
  } else if (warp == PipelineLayout::kMmaWarp) {
    if (elect_one()) pipeline.multiply_blocks(range.blocks);
  } else {
    copy_queries(params, share, pipeline);
    if (warp * kWarpThreads < share.rows)
      attend(params, share, range, pipeline, warp);
    else
      pipeline.idle_through(warp, range.blocks);
  }
  __syncwarp();
  pipeline.close();
  combiner.run();
}

}  // namespace fmha::sm100
