// The gradient of one head's sink, from its RowStats: minus the sum of the sink's weight times D, in a fixed order.

#include "attention/backward/gradients.cuh"

namespace fmha::backward {

extern "C" __global__ __launch_bounds__(kSinkThreads) void backward_sinks(
    const __grid_constant__ BackwardParams params) {
  const int head = blockIdx.x;
  const float sink = __uint_as_float(load_constant_word(params.sinks + head * sizeof(float))) * kLog2E;
  const int queries = params.stats.blocks_per_head * RowStats::kQueries;
  float sum = 0;
  for (int batch = 0; batch < params.batch; ++batch)
    for (int query = threadIdx.x; query < queries; query += kSinkThreads) {
      const u64 stats =
          params.stats.block(batch * params.heads + head, query) + query % RowStats::kQueries * sizeof(float);
      sum -= ex2(sink + __uint_as_float(load_constant_word(stats))) *
             __uint_as_float(load_constant_word(stats + RowStats::kHalfBytes));
    }
#pragma unroll
  for (int distance = 1; distance < kWarpThreads; distance *= 2) sum += shuffle_xor(sum, distance);

  __shared__ float of_warp[kSinkThreads / kWarpThreads];
  if (lane_index() == 0) of_warp[threadIdx.x / kWarpThreads] = sum;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int warp = 1; warp < kSinkThreads / kWarpThreads; ++warp) sum += of_warp[warp];
  store_global(params.dsinks + head * sizeof(float), sum);
}

}  // namespace fmha::backward
