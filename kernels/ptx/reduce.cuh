#pragma once

#include "ptx/base.cuh"

namespace fmha {

/// Over a whole warp. For sm_100a and sm_103a. PTX ISA, "redux.sync".
FMHA_DEVICE float max_over_warp(float value) {
  float result;
  asm volatile("redux.sync.max.f32 %0, %1, 0xffffffff;" : "=f"(result) : "f"(value));
  return result;
}

/// A barrier that also tells whether the condition holds in any thread. PTX ISA, "bar, barrier".
FMHA_DEVICE bool named_barrier_any(int barrier, int threads, bool condition) {
  u32 any;
  asm volatile(
      "{ .reg .pred p;\n"
      "  setp.ne.u32 p, %3, 0;\n"
      "  bar.red.or.pred p, %1, %2, p;\n"
      "  selp.u32 %0, 1, 0, p; }"
      : "=r"(any)
      : "r"(barrier), "r"(threads), "r"(u32{condition})
      : "memory");
  return any;
}

}  // namespace fmha
