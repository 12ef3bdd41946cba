// The first launch of a backward pass: each CTA writes one block of RowStats.

#include "attention/backward/gradients.cuh"
#include "ptx/dependent_launch.cuh"

namespace fmha::backward {

constexpr int kRowLanes = 8;
constexpr int kChunkColumns = 8;  // 16 bytes
constexpr int kRowsAtOnce = kPrepareThreads / kRowLanes;
constexpr int kRowsEach = RowStats::kQueries / kRowsAtOnce;
constexpr int kChunksEach = ceil_div(kOperands.hdv, kRowLanes* kChunkColumns);

extern "C" __global__ __launch_bounds__(kPrepareThreads) void backward_prepare(
    const __grid_constant__ BackwardParams params) {
#if __CUDA_ARCH__ >= 900
  launch_dependents();
#endif
  // Heads vary fastest, so that neighbouring CTAs read neighbouring memory.
  const int head = blockIdx.x % params.heads;
  const int block = blockIdx.x / params.heads % params.stats.blocks_per_head;
  const int batch = blockIdx.x / params.heads / params.stats.blocks_per_head;
  const Band band = band_of(params, batch);
  const int lane = threadIdx.x % kRowLanes;
  const int first_query = block * RowStats::kQueries + threadIdx.x / kRowLanes;

  Words4 o[kRowsEach][kChunksEach], d_o[kRowsEach][kChunksEach];
  float lse[kRowsEach];
#pragma unroll
  for (int row = 0; row < kRowsEach; ++row) {
    const int query = first_query + row * kRowsAtOnce;
    lse[row] = query < band.queries ? load_global_float(params.lse.row_address(batch, head, query)) : kInfinity;
#pragma unroll
    for (int chunk = 0; chunk < kChunksEach; ++chunk) {
      const int column = (chunk * kRowLanes + lane) * kChunkColumns;
      o[row][chunk] = d_o[row][chunk] = {};
      if (query >= band.queries || column >= kOperands.hdv) continue;
      o[row][chunk] = reload_constant_words(params.o.row_address(batch, head, query) + column * kElementBytes);
      d_o[row][chunk] = reload_constant_words(params.d_o.row_address(batch, head, query) + column * kElementBytes);
    }
  }

  const SumBlock& sums = params.sum_block;
  for (int byte = threadIdx.x * sizeof(Words4); byte < sums.cleared_bytes; byte += kPrepareThreads * sizeof(Words4))
    store_global(params.sums + u64{blockIdx.x} * sums.bytes + byte, Words4{});

#pragma unroll
  for (int row = 0; row < kRowsEach; ++row) {
    const int query = first_query + row * kRowsAtOnce;
    float d = 0;
#pragma unroll
    for (int i = 0; i < kChunksEach * kChunkColumns; ++i) {
      const int chunk = i / kChunkColumns, word = i % kChunkColumns / 2;
      d = fmaf(unpack(o[row][chunk][word], i % 2), unpack(d_o[row][chunk][word], i % 2), d);
    }
#pragma unroll
    for (int distance = 1; distance < kRowLanes; distance *= 2) d += shuffle_xor(d, distance);
    const u64 stats = params.stats.block(batch * params.heads + head, query) + RowStats::offset(query);
    if (lane == 0) {
      store_global(stats, fabsf(lse[row]) == kInfinity ? -kInfinity : -lse[row] * kLog2E);
      store_global(stats + RowStats::kHalfBytes, d);
    }
    // No KV tile may ever come to a query that sees no key.
    if (query < band.queries && band.key_end(query) <= band.key_begin(query))
      for (int column = lane * kChunkColumns; column < kOperands.hd; column += kRowLanes * kChunkColumns)
        store_global(params.dq.row_address(batch, head, query) + column * kElementBytes, Words4{});
  }

  if (params.turns != 0 && threadIdx.x == 0) store_global(params.turns + blockIdx.x * sizeof(Words2), 0, 0);
}

}  // namespace fmha::backward
