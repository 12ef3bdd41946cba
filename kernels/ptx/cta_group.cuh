#pragma once

#include "ptx/cluster.cuh"
#include "ptx/tcgen05.cuh"
#include "ptx/tma.cuh"

namespace fmha {

/// The instructions that name a `.cta_group`: one CTA, or the two of a cluster. In a pair the first CTA, the leader,
/// issues the MMAs of both. Each CTA holds its own rows of A and D, and half of B's columns.
template <int kCtas>
struct CtaGroup {
  static_assert(kCtas == 1 || kCtas == 2);

  /// Read where it stands, so that no register has to keep it. PTX ISA, "Special Registers: %cluster_ctarank".
  FMHA_DEVICE static int rank() {
    int rank = 0;
    if constexpr (kCtas == 2) asm volatile("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
  }

  /// For one whole warp of each CTA. PTX ISA, "tcgen05.alloc" and "tcgen05.relinquish_alloc_permit".
  FMHA_DEVICE static void alloc(SharedAddress slot, int columns) {
    asm volatile("tcgen05.alloc.cta_group::%2.sync.aligned.shared::cta.b32 [%0], %1;" ::"r"(slot), "r"(columns),
                 "n"(kCtas)
                 : "memory");
    asm volatile("tcgen05.relinquish_alloc_permit.cta_group::%0.sync.aligned;" ::"n"(kCtas) : "memory");
  }

  /// PTX ISA, "tcgen05.dealloc".
  FMHA_DEVICE static void dealloc(TmemAddress base, int columns) {
    asm volatile("tcgen05.dealloc.cta_group::%2.sync.aligned.b32 %0, %1;" ::"r"(base.bits), "r"(columns), "n"(kCtas)
                 : "memory");
  }

  /// As `umma`, on the bits of the descriptors. PTX ISA, "tcgen05.mma".
  template <Element kElement>
  FMHA_DEVICE static void mma(TmemAddress d, u64 a, u64 b, InstructionDescriptor shape, bool accumulate) {
    asm volatile(
        "{ .reg .pred p;\n"
        "  setp.ne.u32 p, %4, 0;\n"
        "  tcgen05.mma.cta_group::%6.kind::%5 [%0], %1, %2, %3, p; }" ::"r"(d.bits),
        "l"(a), "l"(b), "r"(shape.bits), "r"(u32{accumulate}), "C"(kUmmaKind<kElement>), "n"(kCtas)
        : "memory");
  }

  /// The same with A in tensor memory. PTX ISA, "tcgen05.mma".
  template <Element kElement>
  FMHA_DEVICE static void mma(TmemAddress d, TmemAddress a, u64 b, InstructionDescriptor shape, bool accumulate) {
    asm volatile(
        "{ .reg .pred p;\n"
        "  setp.ne.u32 p, %4, 0;\n"
        "  tcgen05.mma.cta_group::%6.kind::%5 [%0], [%1], %2, %3, p; }" ::"r"(d.bits),
        "r"(a.bits), "l"(b), "r"(shape.bits), "r"(u32{accumulate}), "C"(kUmmaKind<kElement>), "n"(kCtas)
        : "memory");
  }

  /// One arrival in each CTA, once this thread's MMAs have finished. PTX ISA, "tcgen05.commit".
  FMHA_DEVICE static void commit(Mbarrier barrier) {
    if constexpr (kCtas == 1) {
      umma_commit(barrier);
    } else {
      constexpr unsigned short kBoth = 0b11;
      asm volatile(
          "tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;" ::"r"(
              barrier.address),
          "h"(kBoth)
          : "memory");
    }
  }

  /// Loads into this CTA, and counts the bytes on the leader's barrier. PTX ISA, "cp.async.bulk.tensor".
  FMHA_DEVICE static void load(SharedAddress to, const TensorMap& map, const BoxCorner& at, Mbarrier barrier) {
    if constexpr (kCtas == 1) {
      tma_load(to, map, at, barrier);
    } else {
      asm volatile(
          "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.cta_group::2"
          " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(to),
          "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(in_cta(barrier.address, 0))
          : "memory");
    }
  }

  FMHA_DEVICE static void arrive_at_leader(Mbarrier barrier) {
    if constexpr (kCtas == 1)
      barrier.arrive();
    else
      RemoteMbarrier(barrier, 0).arrive();
  }

  /// For every thread. It orders their accesses to tensor memory too. PTX ISA, "barrier.cluster".
  FMHA_DEVICE static void sync() {
    __syncwarp();
    tcgen05_fence_before_sync();
    if constexpr (kCtas == 2) sync_cluster_relaxed();
    __syncthreads();
    tcgen05_fence_after_sync();
  }
};

}  // namespace fmha
