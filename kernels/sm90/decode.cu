// sm90-decode: attention for few query rows, bound by the time to read K and V.
//
// The query heads of a KV head are packed into the rows of one block, and the keys are split over blocks. All threads
// copy with cp.async, which needs no tensor map and so starts sooner than TMA; mma.sync is ample for so few rows.
//
// Barrier        Waits for                                                     Then
// __syncthreads  every thread's copies of a stage, and reads of the one before  that one is loaded again
// cluster        every block's inbox barrier to be set up                       blocks send their pieces
// inbox          the bytes of every block's pieces                              their owner merges them

#include "attention/decode/combine.cuh"
#include "sm90/decode/attend.cuh"
#include "sm90/decode/loads.cuh"

namespace fmha::decode {

extern "C" __global__ __launch_bounds__(kConfig.threads()) void sm90_decode(const __grid_constant__ Params params) {
  const SharedAddress shared = dynamic_shared_memory();
  const SharedAddress queries = shared + kConfig.q_offset();
  const auto stage = [&](u32 index) { return shared + index % kConfig.stages * kConfig.stage_bytes(); };
  const Share share(params, kConfig.tile_m);
  const auto key_of = [&](int index) { return share.key_begin + index * kConfig.tile_n; };

  // Everything else can wait until the loads are on their way.
  load_queries(params, share, queries);
#pragma unroll 1
  for (int index = 0; index < kConfig.stages - 1; ++index) load_stage(params, share, stage(index), key_of(index));
  const Combiner<kConfig.merge()> combiner(params, share, shared);
  WarpAttention attention(params, share, warp_index());

#pragma unroll 1
  for (int index = 0; key_of(index) < share.key_end; ++index) {
    cp_async_wait<kConfig.stages - 2>();
    __syncthreads();
    const int ahead = index + kConfig.stages - 1;
    load_stage(params, share, stage(ahead), key_of(ahead));
    if (index == 0) attention.take_queries(queries);
    attention.attend(stage(index), key_of(index));
  }

  cp_async_wait<0>();  // an empty split has not waited for Q
  __syncthreads();
  attention.leave_result(shared);
  __syncthreads();
  combiner.run();
}

}  // namespace fmha::decode
