// Two blocks of two warpgroups swap 256 words twice: by st.async, and then by reading each other's memory.
#include "plant.cuh"

constexpr int kThreads = 256;

FMHA_DEVICE void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

FMHA_DEVICE float load_remote(u32 address) {
  float value;
  asm volatile("ld.shared::cluster.f32 %0, [%1];" : "=f"(value) : "r"(address) : "memory");
  return value;
}

extern "C" __global__ __launch_bounds__(kThreads, 2) void cluster(const u32*, float* out,
                                                                  const __grid_constant__ TensorMap) {
  __shared__ float words[kThreads];
  __shared__ u64 barrier_bytes;
  if (threadIdx.x < 128)
    setmaxnreg_dec<56>();
  else
    setmaxnreg_inc<PLANTED(registers_overdrawn) ? 208 : 200>();  // site: registers_overdrawn

  const Mbarrier barrier{address_of(&barrier_bytes)};
  const int peer = cluster_rank() ^ (PLANTED(no_such_rank) ? 2 : 1);
  const u32 remote_word = in_block(address_of(&words[threadIdx.x]), peer);
  if (threadIdx.x == 0) barrier.init(1);
  fence_mbarrier_init();
  if (PLANTED(init_not_shared))
    __syncthreads();
  else
    sync_cluster();

  if (PLANTED(barrier_overwritten) && threadIdx.x == 0) barrier_bytes = 0;
  if (PLANTED(barrier_overwritten)) __syncthreads();
  if (PLANTED(barrier_overwritten)) barrier.wait(1);  // site: barrier_overwritten
  if (threadIdx.x == 0) barrier.arrive_expecting(sizeof words);
  // site: init_not_shared no_such_rank
  // other: peer_not_ready
  store_async(remote_word, 1.0f * threadIdx.x + cluster_rank(), RemoteMbarrier(barrier, peer));
  barrier.wait(0);
  if (!PLANTED(peer_not_ready)) sync_cluster();

  const float value = load_remote(remote_word);  // site: peer_not_ready peer_exited
  out[blockIdx.x * kThreads + threadIdx.x] = value;
  if (!PLANTED(peer_exited)) sync_cluster();
}
