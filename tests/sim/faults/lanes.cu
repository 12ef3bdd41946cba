// Warp 0 passes values between its lanes, through shared and global memory, and then to warp 1.
#include "plant.cuh"

FMHA_DEVICE void order_code() { asm volatile("" ::: "memory"); }

template <bool kIsLeftOut>
FMHA_DEVICE void sync_unless() {
  kIsLeftOut ? order_code() : __syncwarp();
}

FMHA_DEVICE u32 exchange(const u32* in, u32* scratch) {
  __shared__ __align__(16) u32 words[32], copied[32];
  __shared__ volatile u32 sums[64];
  const int lane = lane_index();
  words[PLANTED(one_slot) ? lane / 2 : lane] = lane;  // site: one_slot
  __syncwarp();
  // other: no_syncwarp half_mask
  words[lane] = 2 * lane;
  if (PLANTED(half_mask) || PLANTED(half_masks_suffice))
    __syncwarp(lane < 16 ? 0xffff : 0xffff0000);
  else
    sync_unless<PLANTED(no_syncwarp)>();
  u32 value = words[lane ^ (PLANTED(half_masks_suffice) ? 8 : 16)];  // site: no_syncwarp half_mask early_overwrite
  sync_unless<PLANTED(early_overwrite)>();
  words[lane] = value + 1;  // other: early_overwrite
  __syncwarp();

  if (lane < 16) {
    words[lane] = value;  // other: across_a_branch
  } else if (PLANTED(across_a_branch)) {
    order_code();
    value += words[lane - 16] == ~0u;  // site: across_a_branch
  }
  __syncwarp();

  // other: no_sync_after_copy
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address_of(copied + lane)), "l"(in + lane) : "memory");
  asm volatile("cp.async.wait_all;" ::: "memory");
  sync_unless<PLANTED(no_sync_after_copy)>();
  value += copied[31 - lane];  // site: no_sync_after_copy

  scratch[lane] = value;  // other: no_sync_in_global
  sync_unless<PLANTED(no_sync_in_global)>();
  value = scratch[lane ^ 1];  // site: no_sync_in_global

  sums[lane] = value;  // other: lockstep
  sync_unless<PLANTED(lockstep)>();
  return sums[lane ^ 1];  // site: lockstep
}

extern "C" __global__ void lanes(const u32* in, u32* out, const __grid_constant__ TensorMap) {
  __shared__ u32 handed[32];
  __shared__ u64 barrier_bytes;
  __shared__ volatile u32 flag;
  constexpr bool kUsesFlag = PLANTED(fenced_flag) || PLANTED(flag_without_fence);
  const Mbarrier full{address_of(&barrier_bytes)};
  const int lane = lane_index();
  if (threadIdx.x == 0) full.init(1), flag = 0;
  __syncthreads();
  if (threadIdx.x < 32) {
    // other: one_lane_signals one_lane_waits relaxed_arrival flag_without_fence
    handed[lane] = exchange(in, out + 32);
    sync_unless<PLANTED(one_lane_signals)>();
    if (PLANTED(fenced_flag)) __threadfence_block();
    if (lane == 0 && kUsesFlag)
      flag = 1;
    else if (lane == 0 && PLANTED(relaxed_arrival))
      asm volatile("mbarrier.arrive.relaxed.cta.shared::cta.b64 _, [%0];" ::"r"(full.address) : "memory");
    else if (lane == 0)
      full.arrive();
  } else {
    while (kUsesFlag && flag == 0) continue;
    if (lane == 0 && !kUsesFlag) full.wait(0);
    if (PLANTED(fenced_flag)) __threadfence_block();
    sync_unless<PLANTED(one_lane_waits)>();
    out[lane] = handed[lane];  // site: one_lane_signals one_lane_waits relaxed_arrival flag_without_fence
  }
}
