// out[t] = the sum over four tiles of in[tile][127 - t]. Tiles arrive by cp.async, one ahead.
#include "plant.cuh"

constexpr int kThreads = 128;
constexpr int kTiles = 4;
constexpr int kTileStride = 2048;

FMHA_DEVICE void fetch(u32* to, const u32* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address_of(to)), "l"(from) : "memory");
}

FMHA_DEVICE u32 load_matrix(const u32* row) {
  u32 word;
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(word) : "r"(address_of(row)));
  return word;
}

FMHA_DEVICE u32 sum_tiles(const u32* in) {
  __shared__ __align__(16) u32 tiles[2][kThreads];
  const int own = threadIdx.x;
  u32 sum = 0;
  for (int tile = -1; tile < kTiles; ++tile) {
    const int next = tile + 1;
    // site: source_past_end
    // other: lax_copy_wait no_barrier_after_copy no_barrier_before_copy
    if (next < kTiles || PLANTED(source_past_end)) fetch(&tiles[next % 2][own], in + next * kTileStride + own);
    asm volatile("cp.async.commit_group;");
    if (tile < 0) continue;
    asm volatile("cp.async.wait_group %0;" ::"n"(PLANTED(lax_copy_wait) ? 2 : 1) : "memory");
    if (!PLANTED(no_barrier_after_copy)) __syncthreads();
    // site: lax_copy_wait no_barrier_after_copy no_barrier_before_copy
    sum += tiles[tile % 2][kThreads - 1 - own];
    if (!PLANTED(no_barrier_before_copy)) __syncthreads();
  }
  if (PLANTED(half_a_warp) && own < 16) sum += load_matrix(tiles[0]);  // site: half_a_warp
  return sum;
}

/// Passes every value through shared memory, and back to its thread. Odd slots are padding.
FMHA_DEVICE u32 relay(u32 value) {
  extern __shared__ uint2 slots[];
  const int own = threadIdx.x;
  const int far = PLANTED(two_writers) ? own % 64 : own ^ 64;
  if (!PLANTED(slot_unwritten) || own != 77) {
    // site: two_writers
    // other: no_barrier
    slots[far].x = value;
  }
  if (!PLANTED(no_barrier)) __syncthreads();
  const char* from = reinterpret_cast<char*>(slots + own) + (PLANTED(shared_misaligned) ? 4 : 0);
  // site: no_barrier slot_unwritten shared_misaligned shared_past_end
  const uint2 slot = reinterpret_cast<const uint2*>(from)[PLANTED(shared_past_end) ? 1 : 0];
  named_barrier_sync(1, PLANTED(counts_disagree) && own < 32 ? 96 : 128);  // site: counts_disagree
  slots[own ^ 64] = slot;
  __syncthreads();
  return slots[own].x + (PLANTED(shared_misaligned) ? slot.y : 0);
}

extern "C" __global__ void threads(const u32* in, u32* out, const __grid_constant__ TensorMap) {
  u32 value = relay(sum_tiles(in));
  if (PLANTED(lane_not_in_mask)) value = __shfl_sync(0xffff, value, 0);  // site: lane_not_in_mask
  if (PLANTED(unknown_instruction))
    asm volatile("vadd.u32.u32.u32 %0, %0, %0;" : "+r"(value));                            // site: unknown_instruction
  if (PLANTED(trap) && threadIdx.x == 5) __trap();                                         // site: trap
  while (PLANTED(endless_loop) && *static_cast<const volatile u32*>(in) != ~0u) continue;  // site: endless_loop
  (PLANTED(store_before_start) ? out - 1 : out)[threadIdx.x] = value;                      // site: store_before_start
}
