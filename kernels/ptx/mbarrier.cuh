#pragma once

#include "ptx/base.cuh"

namespace fmha {

struct Mbarrier {
  SharedAddress address;

  /// PTX ISA, "mbarrier.init".
  FMHA_DEVICE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }

  /// PTX ISA, "mbarrier.arrive".
  FMHA_DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }

  /// One arrival, and the phase also waits for this many bytes of asynchronous copies. PTX ISA, "mbarrier.arrive".
  FMHA_DEVICE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }

  /// The phase also waits for this thread's cp.async copies so far. It is no arrival.
  /// PTX ISA, "cp.async.mbarrier.arrive".
  FMHA_DEVICE void await_own_copies() const {
    asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  /// True once the phase with this parity has completed. It may give up early.
  /// PTX ISA, "mbarrier.test_wait / mbarrier.try_wait".
  FMHA_DEVICE bool try_wait(u32 parity) const {
    u32 done;
    asm volatile(
        "{ .reg .pred p;\n"
        "  mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;\n"
        "  selp.u32 %0, 1, 0, p; }"
        : "=r"(done)
        : "r"(address), "r"(parity)
        : "memory");
    return done;
  }

  FMHA_DEVICE void wait(u32 parity) const {
    while (!try_wait(parity)) {
    }
  }
};

/// Makes initialised barriers visible to copies and to other CTAs, once a CTA or cluster barrier follows.
/// PTX ISA, "membar / fence".
FMHA_DEVICE void fence_mbarrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

}  // namespace fmha
