#pragma once

#include "sm90/prefill/operands.cuh"

namespace fmha::prefill {

/// The consumers issue their MMAs in rotation, so that one's softmax runs under the others' MMAs.
class Turn {
 public:
  FMHA_DEVICE explicit Turn(int consumer) : consumer_(consumer) {
    if (consumer == kLayout.subtiles - 1) pass();
  }

  FMHA_DEVICE void wait() const {
    if constexpr (kConfig.turns && kLayout.subtiles > 1) named_barrier_sync(kFirstBarrier + consumer_, kThreads);
  }
  FMHA_DEVICE void pass() const {
    const int next = consumer_ + 1 == kLayout.subtiles ? 0 : consumer_ + 1;
    if constexpr (kConfig.turns && kLayout.subtiles > 1) named_barrier_arrive(kFirstBarrier + next, kThreads);
  }
  /// A turn with no MMA in it.
  FMHA_DEVICE void forgo() const {
    wait();
    pass();
  }
  /// Takes up the last pass, so that no barrier is left half full.
  FMHA_DEVICE void finish() const {
    if (consumer_ == 0) wait();
  }

 private:
  static constexpr int kFirstBarrier = 1;  // 0 is __syncthreads
  static_assert(kFirstBarrier + kLayout.subtiles <= 16, "a CTA has 16 named barriers");
  static constexpr int kThreads = 2 * kWarpgroupThreads;

  int consumer_;
};

}  // namespace fmha::prefill
