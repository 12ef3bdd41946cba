#pragma once

#include "ptx/base.cuh"

namespace fmha {

FMHA_DEVICE int lane_index() { return threadIdx.x % kWarpThreads; }

/// The same, but nothing that follows from it is lifted out of a loop, where it would hold on to a register.
/// PTX ISA, "Special Registers: %laneid".
FMHA_DEVICE int lane_index_afresh() {
  int lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  return u32(lane) % kWarpThreads;
}

/// Lane 0's value. Passing a value that all lanes share through here lets ptxas keep it in a uniform register.
/// PTX ISA, "shfl.sync".
FMHA_DEVICE int uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

FMHA_DEVICE int warp_index() { return uniform(threadIdx.x / kWarpThreads); }

/// The same, but not merged with an earlier call, whose result a register would have to keep.
/// PTX ISA, "Special Registers: %tid".
FMHA_DEVICE int warp_index_afresh() {
  u32 thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return uniform(thread / kWarpThreads);
}

/// PTX ISA, "shfl.sync".
template <class T>
FMHA_DEVICE T shuffle_xor(T value, int lane_mask) {
  return __shfl_xor_sync(kAllLanes, value, lane_mask);
}

/// PTX ISA, "shfl.sync".
template <class T>
FMHA_DEVICE T from_lane(T value, int lane) {
  return __shfl_sync(kAllLanes, value, lane);
}

/// PTX ISA, "vote.sync".
FMHA_DEVICE u32 lanes_where(bool condition) { return __ballot_sync(kAllLanes, condition); }
/// PTX ISA, "vote.sync".
FMHA_DEVICE bool any_lane(bool condition) { return __any_sync(kAllLanes, condition); }

/// True in one lane of a whole warp, the same lane every time. PTX ISA, "elect.sync".
FMHA_DEVICE bool elect_one() {
  u32 elected;
  asm volatile(
      "{ .reg .pred p;\n"
      "  elect.sync _|p, 0xffffffff;\n"
      "  selp.u32 %0, 1, 0, p; }"
      : "=r"(elected));
  return elected;
}

/// PTX ISA, "bar, barrier".
FMHA_DEVICE void named_barrier_sync(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/// PTX ISA, "bar, barrier".
FMHA_DEVICE void named_barrier_arrive(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/// PTX ISA, "setmaxnreg".
template <int kRegisters>
FMHA_DEVICE void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

/// PTX ISA, "setmaxnreg".
template <int kRegisters>
FMHA_DEVICE void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace fmha
