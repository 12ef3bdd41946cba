// sm100-6warp: the Blackwell kernel to read first. A CTA takes 128 queries of one head through all their keys.
// Warps 0 to 3 do the softmax and write the result, warp 4 issues the MMAs and warp 5 the loads.
// pipeline.cuh has the barriers and each warp's loop; stages.cuh has the steps in them.

#include "sm100/pipeline.cuh"

namespace fmha::sm100 {

extern "C" __global__ __launch_bounds__(PipelineLayout::kThreads) void sm100_6warp(
    const __grid_constant__ SixWarpParams params) {
  const AttentionShape& shape = params.shape;
  const int packed_head = params.tiles_per_head.quotient(blockIdx.x);
  const int batch = params.heads.quotient(packed_head);
  const int head = params.heads.remainder(packed_head);
  const int first_position = params.tiles_per_head.remainder(blockIdx.x) * kUmmaRows;
  const auto range = KeyRange::covering(batch, shape.group.quotient(head), first_key_of(shape, first_position),
                                        shape.key_end(first_position + kUmmaRows - 1));

  Pipeline pipeline(/*query_arrivals=*/1);
  const int warp = warp_index();
  if (warp == PipelineLayout::kTmaWarp) {
    if (elect_one()) {
      load_panels(pipeline.queries(), kQ, params.q, {0, head, first_position, batch}, pipeline.queries_full());
      pipeline.load_kv_tiles(params.k, params.v, range);
    }
  } else if (warp == PipelineLayout::kMmaWarp) {
    if (elect_one()) pipeline.multiply_kv_tiles(range.kv_tiles);
  } else {
    const int position = first_position + threadIdx.x;
    const auto mask = Mask<RowLayout>::of(shape, shape.keys, [&](int) { return position; });
    const RowTotal total = with_sink(pipeline.softmax_kv_tiles(warp, range, shape, mask), shape, head);
    const bool wanted = position < shape.queries;
    store_output(params.outputs.o.row_address(batch, head, position), wanted, pipeline.take_output(warp),
                 total.inverse_sum * load_scale(shape, kScaleOfV));
    if (wanted) store_global(params.outputs.lse.row_address(batch, head, position), total.log2_sum * kLn2);
  }
  __syncwarp();
  pipeline.close();
}

}  // namespace fmha::sm100
