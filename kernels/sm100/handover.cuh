#pragma once

#include "ptx/memory.cuh"
#include "ptx/tcgen05.cuh"
#include "ptx/warp.cuh"

namespace fmha {

/// A barrier that hands tensor memory from one role to another, with the fences that this takes.
/// A waiting role keeps its own copy, which follows the phases.
class Handover {
 public:
  FMHA_DEVICE explicit Handover(SharedAddress barrier) : barrier_{barrier} {}

  FMHA_DEVICE Mbarrier barrier() const { return barrier_; }

  /// One arrival for each thread that calls it, which has waited for its loads and stores.
  FMHA_DEVICE void give() const {
    tcgen05_fence_before_sync();
    barrier_.arrive();
  }
  /// One arrival, from the thread that issued them.
  FMHA_DEVICE void give_after_mmas() const { umma_commit(barrier_); }

  FMHA_DEVICE void take() {
    barrier_.wait(parity_);
    parity_ ^= 1;
    tcgen05_fence_after_sync();
  }

 private:
  Mbarrier barrier_;
  u32 parity_ = 0;
};

FMHA_DEVICE void sync_cta_and_tmem() {
  tcgen05_fence_before_sync();
  __syncthreads();
  tcgen05_fence_after_sync();
}

/// For the whole CTA, which it synchronises.
FMHA_DEVICE TmemAddress allocate_tmem(SharedAddress slot, int columns) {
  if (warp_index() == 0) {
    tmem_alloc(slot, columns);
    tmem_relinquish_alloc_permit();
  }
  sync_cta_and_tmem();
  return {load_shared_word(slot)};
}

/// For the whole CTA, which it synchronises. Every MMA must have been waited for.
FMHA_DEVICE void free_tmem(TmemAddress base, int columns) {
  sync_cta_and_tmem();
  if (warp_index() == 0) tmem_dealloc(base, columns);
}

}  // namespace fmha
