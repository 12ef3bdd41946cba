// What sm_90 added for moving data: mbarriers, clusters and TMA.
#include "calibration/common.cuh"
#include "ptx/bulk.cuh"
#include "ptx/cluster.cuh"
#include "ptx/tma.cuh"

using namespace fmha;

constexpr u32 kBarrierBytes = 1024;

FMHA_DEVICE Mbarrier barrier_at(u32 index) { return {dynamic_shared_memory() + 8 * index}; }

FMHA_DEVICE void init_barriers(u32 count) {
  if (threadIdx.x < count) barrier_at(threadIdx.x).init(1);
  fence_mbarrier_init();
  __syncthreads();
}

/// Two warps hand a turn to and fro.
FMHA_MICROBENCHMARK(mbarrier_turns) {
  init_barriers(2);
  const int warp = warp_index();
  const bool leads = elect_one();
  repeat<2>(params, [&](u32 i) {
    if (warp == 1) barrier_at(1).wait(i % 2);
    if (leads) barrier_at(1 - warp).arrive();
    if (warp == 0) barrier_at(0).wait(i % 2);
  });
}

/// A wait for a phase that has long ended.
FMHA_MICROBENCHMARK(mbarrier_test) {
  init_barriers(1);
  repeat<8>(params, [&](u32) { barrier_at(0).wait(1); });
}

FMHA_MICROBENCHMARK(remote_turns) {
  init_barriers(1);
  sync_cluster_relaxed();
  const int rank = cluster_rank();
  const RemoteMbarrier other(barrier_at(0), 1 - rank);
  const bool leads = elect_one();
  repeat<2>(params, [&](u32 i) {
    if (rank == 1) barrier_at(0).wait(i % 2);
    if (leads) other.arrive();
    if (rank == 0) barrier_at(0).wait(i % 2);
  });
  sync_cluster_relaxed();
}

FMHA_MICROBENCHMARK(cluster_barrier) {
  repeat<8>(params, [](u32) { sync_cluster_relaxed(); });
}

FMHA_MICROBENCHMARK(proxy_fence) {
  repeat<8>(params, [](u32) {
    store_shared(dynamic_shared_memory() + 4 * threadIdx.x, 0.0f);
    fence_proxy_async();
  });
}

/// The boxes of all CTAs lie side by side, two to a row.
FMHA_DEVICE BoxCorner own_box(const CalibrationParams& params, u32 step) {
  const u32 rows = params.size / 128;
  return {i32(step % 2 * 64), i32((step / 2 * gridDim.x + (blockIdx.x >> params.sharers_log2)) * rows), 0, 0};
}

/// `depth` loads are in flight. That and `span` are powers of two.
FMHA_MICROBENCHMARK(tma_loads) {
  init_barriers(params.depth);
  if (!elect_one()) return;
  const u32 shift = 31 - __clz(params.depth);
#pragma unroll 1
  for (u32 i = 0; i < params.repeats + params.depth; ++i) {
    const u32 stage = i & (params.depth - 1);
    if (i >= params.depth) barrier_at(stage).wait((i >> shift) % 2 ^ 1);
    if (i >= params.repeats) continue;
    barrier_at(stage).arrive_expecting(params.size);
    tma_load(dynamic_shared_memory() + kBarrierBytes + stage * params.size, params.map,
             own_box(params, i & (params.span - 1)), barrier_at(stage));
  }
}

/// It waits until each `depth` stores have read shared memory.
FMHA_MICROBENCHMARK(tma_stores) {
  fill_shared(params, params.size);
  fence_proxy_async();
  __syncthreads();
  if (warp_index() != 0 || !elect_one()) return;
  repeat<1>(params, [&](u32 i) {
    tma_store(params.map, own_box(params, i & (params.span - 1)), dynamic_shared_memory());
    if (((i + 1) & (params.depth - 1)) != 0) return;
    tma_commit_stores();
    tma_wait_stores_read();
  });
}

FMHA_MICROBENCHMARK(bulk_sums) {
  for (u32 at = threadIdx.x * 16; at < params.size; at += blockDim.x * 16)
    store_shared(dynamic_shared_memory() + at, Words4{});
  fence_proxy_async();
  __syncthreads();
  if (warp_index() != 0 || !elect_one()) return;
  repeat<1>(params, [&](u32 i) {
    const u64 piece = u64{i & (params.span - 1)} * gridDim.x + blockIdx.x;
    bulk_add_floats(params.data + piece * params.size, dynamic_shared_memory(), params.size);
    if (((i + 1) & (params.depth - 1)) != 0) return;
    tma_commit_stores();
    bulk_wait_stores();
  });
}
