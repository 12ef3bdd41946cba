// Two teams of two warps each meet at a named barrier, and then warp 0 hands three rounds to warp 1 by bar.arrive.
#include "plant.cuh"

extern "C" __global__ void teams(const u32*, u32* out, const __grid_constant__ TensorMap) {
  const int warp = threadIdx.x / 32;
  if (PLANTED(id_reused_later) && warp < 2) named_barrier_sync(2, 64);
  if (PLANTED(id_reused_later)) __syncthreads();
  named_barrier_sync(PLANTED(shared_id) ? 1 : 1 + warp / 2, 64);  // site: shared_id
  named_barrier_sync(5, 32);
  for (int round = 0; round < 3 && warp < 2; ++round) {
    if (warp == 0) named_barrier_arrive(3, 64);
    if (warp == 1) named_barrier_sync(3, 64);
    if (!PLANTED(runs_ahead)) named_barrier_sync(4, 64);
  }
  if (PLANTED(two_syncthreads) && warp == 0) {
    __syncthreads();
    out[threadIdx.x] = 1;
  } else {
    out[threadIdx.x] = 1;
    __syncthreads();
  }
}
