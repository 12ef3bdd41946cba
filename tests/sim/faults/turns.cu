// As a deterministic backward pass does: CTAs add their tiles into one by TMA, in the order that a semaphore gives.
// The first stores its tile, and the last loads the sum back and writes it out.
#include "plant.cuh"
#include "ptx/memory.cuh"

constexpr int kThreads = 128;
constexpr int kBytes = kThreads * sizeof(u32);

struct Workspace {
  u32 sums[kThreads];
  u32 accumulator[kThreads];
  u32 turn;
};

FMHA_DEVICE void await_turn(const u32* turn) {
  for (u32 seen = ~0u; seen != blockIdx.x;)
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(turn) : "memory");
}

FMHA_DEVICE void store_tile(u32* to, u32 from) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), "r"(from), "n"(kBytes)
               : "memory");
}

FMHA_DEVICE void add_tile(u32* to, u32 from) {
  asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%0], [%1], %2;" ::"l"(to), "r"(from),
               "n"(kBytes)
               : "memory");
}

FMHA_DEVICE void load_tile(u32 to, const u32* from, Mbarrier done) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "n"(kBytes), "r"(done.address)
               : "memory");
}

constexpr bool kThreadsStore = PLANTED(threads_store) || PLANTED(no_global_proxy_fence);

extern "C" __global__ void turns(const u32*, Workspace* space, const __grid_constant__ TensorMap) {
  __shared__ __align__(16) u32 tile[kThreads];
  __shared__ u64 barrier_bytes;
  const Mbarrier loaded{address_of(&barrier_bytes)};
  const bool is_first = blockIdx.x == 0, is_last = blockIdx.x == gridDim.x - 1;
  tile[threadIdx.x] = blockIdx.x + threadIdx.x;
  if (kThreadsStore && is_first) space->accumulator[threadIdx.x] = threadIdx.x;  // other: no_global_proxy_fence
  if (threadIdx.x == 0) loaded.init(1);
  fence_proxy_async();
  __syncthreads();

  if (threadIdx.x == 0) {
    if (!PLANTED(turn_taken_late)) await_turn(&space->turn);
    if (PLANTED(threads_store)) asm volatile("fence.proxy.async.global;" ::: "memory");
    // other: waits_only_for_reads turn_taken_late relaxed_turn
    if (is_first && !kThreadsStore) store_tile(space->accumulator, address_of(tile));
    // site: waits_only_for_reads turn_taken_late relaxed_turn no_global_proxy_fence
    if (!is_first) add_tile(space->accumulator, address_of(tile));
    if (PLANTED(turn_taken_late)) await_turn(&space->turn);
    asm volatile("cp.async.bulk.commit_group;");
    if (PLANTED(waits_only_for_reads))
      asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    else
      asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
    if (PLANTED(relaxed_turn))
      asm volatile("red.relaxed.gpu.add.u32 [%0], 1;" ::"l"(&space->turn) : "memory");
    else
      asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(&space->turn) : "memory");
    if (is_last) loaded.arrive_expecting(kBytes), load_tile(address_of(tile), space->accumulator, loaded);
  }
  if (!is_last) return;
  loaded.wait(0);
  space->sums[threadIdx.x] = tile[threadIdx.x];
}
