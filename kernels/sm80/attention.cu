// Attention on cp.async and mma.sync, for any card from sm_80 on. It is sm80-attention and, with few rows and
// clusters, sm90-decode: that is bound by the time to read K and V, and cp.async, which needs no tensor map, starts
// sooner than TMA. Copying row by row also suits ragged batches, paged caches and top-k.
//
// The query heads of a KV head are packed into the rows of one CTA, and the keys may be split over CTAs.
// Where a row of O is too long for one warp's registers, warps share out the columns.
//
// Barrier        Waits for                                                      Then
// __syncthreads  every thread's copies of a stage, and reads of the one before  that one is loaded again
// __syncthreads  each column warp's part of the scores                          they all add them up
// cluster        every CTA's inbox barrier to be set up                         CTAs send their pieces
// inbox          the bytes of every CTA's pieces                                their owner merges them

#include "attention/decode/combine.cuh"
#include "sm80/attend.cuh"
#include "sm80/loads.cuh"

namespace fmha::decode {

/// Where each stage's keys start. Under a pair mask, stages skip the keys that no row sees, so the indices must rise.
class StageKeys {
 public:
  FMHA_DEVICE explicit StageKeys(const Split& split) : split_(split), key_(split.key_begin) {}

  FMHA_DEVICE int operator()(int index) {
    if constexpr (!kHasPairMask) return split_.key_begin + index * kConfig.tile_n;
    if (index > index_) key_ = split_.skips.skip_from(key_ + kConfig.tile_n);
    index_ = index;
    return key_;
  }

 private:
  const Split& split_;
  int key_;
  int index_ = 0;
};

extern "C" __global__ __launch_bounds__(kConfig.threads()) void attention(const __grid_constant__ Params params) {
  const SharedAddress shared = dynamic_shared_memory();
  const auto stage = [&](u32 index) { return shared + index % kConfig.stages * kConfig.stage_bytes(); };
  const Split split(params, kConfig.tile_m);
  StageKeys key_of(split), key_to_load(split);
  if (split.is_spare()) return;

  // Everything else can wait until the loads are on their way.
  auto loader = make_stage_loader(params, split);
  load_queries(params, split, shared + kConfig.q_offset());
#pragma unroll 1
  for (int index = 0; index < kConfig.stages - 1; ++index) loader.load(stage(index), key_to_load(index));
  const Combiner<kConfig.merge()> combiner(params, split, shared);
  WarpAttention warp(split, params.pairs, shared, warp_index());

#pragma unroll 1
  for (int index = 0; key_of(index) < split.key_end; ++index) {
    cp_async_wait<kConfig.stages - 2>();
    loader.unpack(stage(index), key_of(index));
    __syncthreads();
    const int ahead = index + kConfig.stages - 1;
    loader.load(stage(ahead), key_to_load(ahead));
    if (index == 0) {
      zero_values_before_window(split, stage(0));
      warp.take_queries();
    }
    warp.attend(stage(index), key_of(index));
  }

  cp_async_wait<0>();  // an empty split has not waited for Q
  warp.finish();
  if constexpr (kConfig.direct) {
    warp.store_result(params.outputs);
  } else {
    __syncthreads();
    warp.leave_result();
    __syncthreads();
    combiner.run();
  }
}

}  // namespace fmha::decode
