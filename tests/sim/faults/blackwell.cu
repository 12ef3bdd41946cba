// With X = in[0:128][0:64], S = X X[0:16]^T in tensor memory, and then out = S[:][0:16] X[0:16][0:16], whose A is S
// packed to bf16. Warps 0 to 3 own the rows, and warp 4 issues.
#include "plant.cuh"

constexpr u32 kScores = 0;
constexpr u32 kPacked = PLANTED(overlapping_columns) ? 40 : 16;
constexpr u32 kResult = 32;
constexpr u32 kBf16Shape = 0x08040490;  // M = 128, N = 16
constexpr u32 kMnMajorB = 1 << 16;

#define TCGEN05(text) asm volatile("tcgen05." text ";" ::: "memory")

FMHA_DEVICE u64 descriptor(u32 address) {
  return address / 16 | u64{PLANTED(hopper_descriptor) ? 0x4000'0040 : 0x4000'4040} << 32;
}

FMHA_DEVICE void multiply(u32 d, u64 a, u32 shape, int adds) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %3, 0; tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %1, %2, p; }" ::"r"(d),
      "l"(a), "r"(shape), "r"(adds));
}

FMHA_DEVICE void multiply(u32 d, u32 a, u64 b) {
  asm volatile("tcgen05.mma.cta_group::1.kind::f16 [%0], [%1], %2, %3, 0;" ::"r"(d), "r"(a), "l"(b),
               "n"(kBf16Shape | kMnMajorB));
}

FMHA_DEVICE void commit(Mbarrier barrier) {
  asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(barrier.address));
}

FMHA_DEVICE float2 load_pair(u32 address) {
  float2 pair;
  asm volatile("tcgen05.ld.sync.aligned.32x32b.x2.b32 {%0, %1}, [%2];" : "=f"(pair.x), "=f"(pair.y) : "r"(address));
  return pair;
}

FMHA_DEVICE void store_packed(u32 address, float2 pair) {
  asm volatile(
      "{ .reg .b32 r; cvt.rn.bf16x2.f32 r, %2, %1; tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {r}; }" ::"r"(address),
      "f"(pair.x), "f"(pair.y));
}

FMHA_DEVICE void allocate(u32 slot, u32 columns) {
  asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;" ::"r"(slot), "r"(columns)
               : "memory");
}

FMHA_DEVICE void release(u32 base, u32 columns) {
  asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" ::"r"(base), "r"(columns) : "memory");
}

extern "C" __global__ void blackwell(const uint4* in, float2* out, const __grid_constant__ TensorMap) {
  __shared__ __align__(1024) uint4 tile[128 * 8];
  __shared__ u64 barriers[3];
  __shared__ u32 slot;
  const Mbarrier scored{address_of(barriers)}, packed{address_of(barriers + 1)}, done{address_of(barriers + 2)};
  const u32 columns = PLANTED(odd_allocation) ? 48 : PLANTED(allocation_too_small) ? 32 : 64;
  const u32 warp = threadIdx.x / 32;
  if (warp == 4) allocate(address_of(&slot), columns);  // site: odd_allocation leak
  if (threadIdx.x == 0) scored.init(1), packed.init(128), done.init(1);
  for (int i = threadIdx.x; i < 128 * 8; i += blockDim.x) tile[i ^ (i / 8 % 8)] = in[i / 8 * 48 + i % 8];
  if (!PLANTED(no_proxy_fence)) asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  const u32 base = PLANTED(base_assumed) ? 0 : slot;

  if (warp == 4 && elect_one()) {
    const u32 shape = PLANTED(illegal_shape) ? kBf16Shape + (1 << 24) : kBf16Shape;
    for (int k = 0; k < 4; ++k) {
      // site: hopper_descriptor illegal_shape no_proxy_fence first_step_adds
      // other: no_scores_wait no_fence_after
      multiply(base + kScores, descriptor(address_of(tile) + 32 * k), shape, PLANTED(first_step_adds) || k > 0);
    }
    commit(scored);
    packed.wait(0);
    TCGEN05("fence::after_thread_sync");
    // site: allocation_too_small no_store_wait no_fence_before overlapping_columns
    multiply(base + kResult, base + kPacked, descriptor(address_of(tile)));
    commit(done);
  } else if (warp < 4) {
    const u32 own = base + (PLANTED(wrong_quarter) ? 0 : 32 * warp << 16);
    if (!PLANTED(no_scores_wait)) scored.wait(0);
    if (!PLANTED(no_fence_after)) TCGEN05("fence::after_thread_sync");
    for (int i = 0; i < 8; ++i) {
      const float2 pair = load_pair(own + kScores + 2 * i);  // site: wrong_quarter no_scores_wait no_fence_after
      store_packed(own + kPacked + i, pair);                 // other: no_store_wait no_fence_before
    }
    TCGEN05("wait::ld.sync.aligned");
    if (!PLANTED(no_store_wait)) TCGEN05("wait::st.sync.aligned");
    if (!PLANTED(no_fence_before)) TCGEN05("fence::before_thread_sync");
    packed.arrive();
    done.wait(0);
    TCGEN05("fence::after_thread_sync");
    for (int i = 0; i < 8; ++i) out[threadIdx.x * 8 + i] = load_pair(own + kResult + 2 * i);  // site: early_release
    TCGEN05("wait::ld.sync.aligned");
    TCGEN05("fence::before_thread_sync");
  }
  __syncwarp();
  if (PLANTED(early_release) && warp == 4) done.wait(0);
  if (!PLANTED(early_release)) __syncthreads();
  if (warp == 4 && !PLANTED(leak)) release(base, columns);
}
