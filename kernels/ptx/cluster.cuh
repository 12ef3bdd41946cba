#pragma once

#include "ptx/mbarrier.cuh"

namespace fmha {

/// PTX ISA, "Special Registers: %cluster_ctarank".
FMHA_DEVICE int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// Orders no memory access but the barrier set-up that `fence_mbarrier_init` published. PTX ISA, "barrier.cluster".
FMHA_DEVICE void cluster_arrive_relaxed() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }

/// PTX ISA, "barrier.cluster".
FMHA_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

/// Both, for a whole warp.
FMHA_DEVICE void sync_cluster_relaxed() {
  __syncwarp();
  cluster_arrive_relaxed();
  cluster_wait();
}

/// The same place in another CTA's shared memory. PTX ISA, "mapa".
FMHA_DEVICE SharedAddress in_cta(SharedAddress address, int rank) {
  SharedAddress mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

/// The released name of `in_cta`.
FMHA_DEVICE SharedAddress in_block(SharedAddress address, int rank) { return in_cta(address, rank); }

/// A barrier in any CTA of the cluster. It cannot be waited on from here.
struct RemoteMbarrier {
  SharedAddress address;

  FMHA_DEVICE RemoteMbarrier(Mbarrier barrier, int rank) : address(in_cta(barrier.address, rank)) {}

  /// PTX ISA, "mbarrier.arrive".
  FMHA_DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address) : "memory");
  }

  /// PTX ISA, "mbarrier.arrive".
  FMHA_DEVICE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cluster.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
};

/// Stores into the barrier's CTA, and counts the bytes on the barrier. PTX ISA, "st.async".
FMHA_DEVICE void store_async(SharedAddress to, const Words4& v, RemoteMbarrier barrier) {
  asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
               "r"(v[0]), "r"(v[1]), "r"(v[2]), "r"(v[3]), "r"(barrier.address)
               : "memory");
}

FMHA_DEVICE void store_async(SharedAddress to, const Floats4& v, RemoteMbarrier barrier) {
  store_async(to, Words4{__float_as_uint(v[0]), __float_as_uint(v[1]), __float_as_uint(v[2]), __float_as_uint(v[3])},
              barrier);
}

/// PTX ISA, "st.async".
FMHA_DEVICE void store_async(SharedAddress to, float value, RemoteMbarrier barrier) {
  asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(to), "f"(value),
               "r"(barrier.address)
               : "memory");
}

}  // namespace fmha
