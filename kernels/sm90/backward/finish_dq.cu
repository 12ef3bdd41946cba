// With FMHA_DQ_PASS, the launch that turns the sums into dQ. A CTA takes one part.

#include "ptx/dependent_launch.cuh"
#include "sm90/backward/dq_sums.cuh"

namespace fmha::backward {

extern "C" __global__ __launch_bounds__(kWarpgroupThreads) void sm90_backward_finish_dq(
    const __grid_constant__ Params params) {
  const int tiles_per_head = params.common.stats.blocks_per_head / (kQueries / RowStats::kQueries);
  const int consumer = blockIdx.x % Layout::kConsumers, tile = blockIdx.x / Layout::kConsumers;
  const int batch_head = tile / tiles_per_head, query = tile % tiles_per_head * kQueries;
  const int queries = band_of(params.common, params.heads.quotient(batch_head)).queries;
  wait_for_earlier_launch();
  Registers<float, used_columns(0) / 2> dq{};
  add_fragment(dq, params.common.sums + u64{blockIdx.x} * Layout::kSumBytes, warp_index(), used_bytes(consumer));
  store_dq(params, consumer, warp_index(), dq, batch_head, query, queries);
}

}  // namespace fmha::backward
