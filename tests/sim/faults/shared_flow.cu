// The two products on Hopper, for 64 rows and 32 columns. Q passes through registers, P through shared memory, and the
// result leaves by TMA. Each mistake here breaks no rule.
#include "ptx/mma.cuh"
#include "ptx/tma.cuh"
#include "ptx/wgmma.cuh"
#include "two_products.cuh"

FMHA_DEVICE void store_word(u32 to, u32 word) {
  asm volatile("st.shared.b32 [%0], %1;" ::"r"(to), "r"(word) : "memory");
}

FMHA_DEVICE void store_box(const TensorMap& map, u32 from) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, 0}], [%1];" ::"l"(&map), "r"(from)
               : "memory");
}

extern "C" __global__ void shared_flow(const u32*, float*, const __grid_constant__ TensorMap map,
                                       const __grid_constant__ TensorMap out) {
  __shared__ __align__(1024) char tiles[5][kBoxBytes];
  __shared__ u64 barrier;
  const Mbarrier full{address_of(&barrier)};
  const u32 q = address_of(tiles[0]), k = address_of(tiles[1]), v = address_of(tiles[2]);
  const u32 p = address_of(tiles[3]), o = address_of(tiles[4]);
  if (threadIdx.x == 0) {
    full.init(1);
    full.arrive_expecting(3 * kBoxBytes);
    load_box(q, map, 0, 0, full);  // other: q_not_unswizzled
    load_box(k, map, 0, 0, full);  // site: k_does_not_advance
    load_box(v, map, 0, 0, full);
  }
  __syncthreads();
  full.wait(0);

  const int lane = lane_index(), first_row = threadIdx.x / 32 * 16;
  Registers<Words4, kSteps> fragments;
  for (int step = 0; step < kSteps; ++step) {
    const u32 from = q + (first_row + lane % 16) * 128 + step * 32 + lane / 16 * 16;
    fragments[step] = ldmatrix(PLANTED(q_not_unswizzled) ? from : swizzled(from));  // site: q_not_unswizzled
  }
  Registers<float, 32> scores{};
  pin(scores);
  wgmma_fence();
  for (int step = 0; step < kSteps; ++step) {
    const auto keys = MatrixDescriptor::k_major(k + (PLANTED(k_does_not_advance) ? 0 : 32 * step));
    // other: k_does_not_advance p_not_converted
    wgmma<Element::kBf16, Major::kK>(scores, fragments[step], keys, step > 0);
  }
  wgmma_commit();
  wgmma_wait<0>(scores);

  const u32 own_row = (first_row + lane / 4) * 128;
  for (int i = 0; i < 16; ++i) {
    const u32 to = p + own_row + i % 2 * kGroupBytes + i / 2 * 16 + lane % 4 * 4;
    const float low = scores[2 * i], high = scores[2 * i + 1];
    const u32 word = PLANTED(p_stored_as_fp16) ? to_fp16(low, high) : to_bf16(low, high);
    store_word(PLANTED(p_not_swizzled) ? to : swizzled(to), word);  // other: p_not_swizzled p_stored_as_fp16
    fragments[i / 4][i % 4] = PLANTED(p_not_converted) ? __float_as_uint(low) : word;
  }
  fence_proxy_async();
  __syncthreads();

  Registers<float, 16> sums{};
  pin(sums);
  wgmma_fence();
  for (int step = 0; step < kSteps; ++step) {
    const auto values = MatrixDescriptor::mn_major(v + step * 2 * kGroupBytes, kBoxBytes);
    const auto probs = MatrixDescriptor::k_major(p + 32 * step);
    if (step < 2)
      wgmma<Element::kBf16, Major::kMn>(sums, probs, values, step > 0);  // site: p_not_swizzled p_stored_as_fp16
    else
      wgmma<Element::kBf16, Major::kMn>(sums, fragments[step], values, true);  // site: p_not_converted
  }
  wgmma_commit();
  wgmma_wait<0>(sums);

  for (int i = 0; i < 8; ++i) {
    const u32 to = o + own_row + i % 2 * kGroupBytes + i / 2 * 32 + lane % 4 * 8;
    for (int j = 0; j < 2; ++j) {
      // other: o_not_swizzled
      store_shared((PLANTED(o_not_swizzled) ? to : swizzled(to)) + 4 * j, sums[2 * i + j]);
    }
  }
  fence_proxy_async();
  __syncthreads();
  if (threadIdx.x != 0) return;
  store_box(out, o);  // site: o_not_swizzled
  tma_commit_stores();
  tma_wait_stores_read();
}
