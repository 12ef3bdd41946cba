// A pair of CTAs allocates tensor memory, uses it, greets each other by mbarrier and by a store, and frees it.
#include "plant.cuh"

#define TCGEN05(text) asm volatile("tcgen05." text ";" ::: "memory")

FMHA_DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

FMHA_DEVICE void allocate(u32 slot) {
  asm volatile("tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(slot) : "memory");
}

FMHA_DEVICE void release(u32 base) {
  asm volatile("tcgen05.dealloc.cta_group::2.sync.aligned.b32 %0, 32;" ::"r"(base) : "memory");
}

FMHA_DEVICE void store_cell(u32 address) {
  asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%0};" ::"r"(address) : "memory");
}

FMHA_DEVICE void store_remote(u32 address, u32 value) {
  asm volatile("st.shared::cluster.u32 [%0], %1;" ::"r"(address), "r"(value) : "memory");
}

extern "C" __global__ void pair(const u32*, u32* out, const __grid_constant__ TensorMap) {
  __shared__ u32 slot, gifts[32];
  __shared__ u64 barrier_bytes;
  const Mbarrier greeted{address_of(&barrier_bytes)};
  const int peer = cluster_rank() ^ 1;
  const u32 gift = in_cta(address_of(gifts + threadIdx.x), peer);
  if (PLANTED(peer_not_started)) store_remote(gift, 1);   // site: peer_not_started
  if (PLANTED(early_alloc)) allocate(address_of(&slot));  // site: early_alloc
  if (PLANTED(init_fence_too_early)) fence_mbarrier_init();
  if (threadIdx.x == 0) greeted.init(32);  // other: no_init_fence init_fence_too_early
  if (PLANTED(full_barrier)) {
    sync_cluster();
  } else {
    if (!PLANTED(no_init_fence) && !PLANTED(init_fence_too_early)) fence_mbarrier_init();
    sync_cluster_relaxed();
  }
  RemoteMbarrier(greeted, peer).arrive();  // site: no_init_fence init_fence_too_early
  greeted.wait(0);

  store_remote(gift, threadIdx.x);  // other: relaxed_barrier_for_data
  PLANTED(relaxed_barrier_for_data) ? sync_cluster_relaxed() : sync_cluster();
  out[blockIdx.x * 32 + threadIdx.x] = gifts[threadIdx.x];  // site: relaxed_barrier_for_data

  if (!PLANTED(early_alloc)) allocate(address_of(&slot));  // other: free_before_peer_alloc
  PLANTED(free_before_peer_alloc) ? __syncthreads() : sync_cluster();
  store_cell(slot);  // other: free_while_peer_uses
  TCGEN05("wait::st.sync.aligned");
  TCGEN05("fence::before_thread_sync");
  if (!PLANTED(free_before_peer_alloc) && !PLANTED(free_while_peer_uses)) sync_cluster();
  release(slot);  // site: free_before_peer_alloc free_while_peer_uses
}
