#pragma once

#include "ptx/mbarrier.cuh"

// Copies of contiguous bytes by TMA, and what orders them between CTAs. Sizes and addresses are multiples of 16.

namespace fmha {

/// PTX ISA, "cp.async.bulk".
FMHA_DEVICE void bulk_load(SharedAddress to, u64 from, int bytes, Mbarrier barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "r"(bytes), "r"(barrier.address)
               : "memory");
}

/// PTX ISA, "cp.async.bulk".
FMHA_DEVICE void bulk_store(u64 to, SharedAddress from, int bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), "r"(from), "r"(bytes)
               : "memory");
}

/// PTX ISA, "cp.reduce.async.bulk".
FMHA_DEVICE void bulk_add_floats(u64 to, SharedAddress from, int bytes) {
  asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;" ::"l"(to), "r"(from),
               "r"(bytes)
               : "memory");
}

/// Waits until this thread's committed stores are complete. PTX ISA, "cp.async.bulk.wait_group".
FMHA_DEVICE void bulk_wait_stores() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }

/// Orders this thread's ordinary accesses to global memory with its copies. PTX ISA, "membar / fence".
FMHA_DEVICE void fence_proxy_async_global() { asm volatile("fence.proxy.async.global;" ::: "memory"); }

/// PTX ISA, "ld".
FMHA_DEVICE u32 load_acquire(u64 from) {
  u32 value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  return value;
}

/// PTX ISA, "red".
FMHA_DEVICE void add_release(u64 to, u32 value) {
  asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(to), "r"(value) : "memory");
}

/// PTX ISA, "st".
FMHA_DEVICE void store_release(u64 to, u32 value) {
  asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(to), "r"(value) : "memory");
}

}  // namespace fmha
