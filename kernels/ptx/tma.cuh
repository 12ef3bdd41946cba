#pragma once

#include "abi/panels.hpp"
#include "ptx/mbarrier.cuh"
#include "ptx/memory.cuh"

namespace fmha {

/// The first element of a box, innermost dimension first.
using BoxCorner = Registers<i32, 4>;

/// PTX ISA, "prefetch, prefetchu".
FMHA_DEVICE void prefetch_tensor_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// Brings a box into the L2. PTX ISA, "cp.async.bulk.prefetch.tensor".
FMHA_DEVICE void tma_prefetch(const TensorMap& map, const BoxCorner& at) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&map), "r"(at[0]), "r"(at[1]),
               "r"(at[2]), "r"(at[3])
               : "memory");
}

/// Elements outside the tensor arrive as zeros, and the barrier counts the whole box. PTX ISA, "cp.async.bulk.tensor".
FMHA_DEVICE void tma_load(SharedAddress to, const TensorMap& map, const BoxCorner& at, Mbarrier barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], "
      "[%6];" ::"r"(to),
      "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(barrier.address)
      : "memory");
}

/// A box into each panel of a matrix. `to` is in the first.
FMHA_DEVICE void load_boxes(SharedAddress to, Panels matrix, const TensorMap& map, BoxCorner at, Mbarrier barrier) {
#pragma unroll
  for (int panel = 0; panel < matrix.count(); ++panel, at[0] += Panels::kColumns)
    tma_load(to + panel * matrix.panel_bytes(), map, at, barrier);
}

/// A whole matrix, and the one arrival that its barrier needs.
FMHA_DEVICE void load_panels(SharedAddress to, Panels matrix, const TensorMap& map, const BoxCorner& at,
                             Mbarrier barrier) {
  barrier.arrive_expecting(matrix.bytes());
  load_boxes(to, matrix, map, at, barrier);
}

constexpr int kGatherRows = 4;

/// Any four rows of a two-dimensional tensor, one after the other. From sm_100 on. PTX ISA, "cp.async.bulk.tensor".
FMHA_DEVICE void tma_gather(SharedAddress to, const TensorMap& map, int column, const Registers<i32, kGatherRows>& rows,
                            Mbarrier barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cta.global.tile::gather4.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5, %6}], [%7];" ::"r"(to),
      "l"(&map), "r"(column), "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(barrier.address)
      : "memory");
}

/// Writes the same place, and signals the same barrier, in each CTA whose bit is set in `ranks`.
/// PTX ISA, "cp.async.bulk.tensor".
FMHA_DEVICE void tma_multicast(SharedAddress to, const TensorMap& map, const BoxCorner& at, Mbarrier barrier,
                               unsigned short ranks) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(to),
      "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(barrier.address), "h"(ranks)
      : "memory");
}

/// The same two, with a hint for the L2. PTX ISA, "cp.async.bulk.tensor".
FMHA_DEVICE void tma_load(SharedAddress to, const TensorMap& map, const BoxCorner& at, Mbarrier barrier,
                          L2Policy policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(to),
      "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(barrier.address), "l"(cache_hint(policy))
      : "memory");
}

/// PTX ISA, "cp.async.bulk.tensor".
FMHA_DEVICE void tma_multicast(SharedAddress to, const TensorMap& map, const BoxCorner& at, Mbarrier barrier,
                               unsigned short ranks, L2Policy policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint"
      " [%0], [%1, {%2, %3, %4, %5}], [%6], %7, %8;" ::"r"(to),
      "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(barrier.address), "h"(ranks),
      "l"(cache_hint(policy))
      : "memory");
}

/// Elements outside the tensor are skipped. PTX ISA, "cp.async.bulk.tensor".
FMHA_DEVICE void tma_store(const TensorMap& map, const BoxCorner& at, SharedAddress from) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];" ::"l"(&map),
               "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(from)
               : "memory");
}

/// PTX ISA, "cp.async.bulk.commit_group".
FMHA_DEVICE void tma_commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

/// Waits until this thread's stores have read their shared memory. PTX ISA, "cp.async.bulk.wait_group".
FMHA_DEVICE void tma_wait_stores_read() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

}  // namespace fmha
