#pragma once

#include "ptx/cta_group.cuh"

namespace fmha {

/// A K-major matrix whose rows of 64 bytes lie under the 64-byte swizzle. PTX ISA, "Shared memory descriptor".
constexpr u64 describe_half_panel(SharedAddress start) {
  constexpr u64 kHighWord = 0x8000'4020;
  return kHighWord << 32 | MatrixDescriptor::k_major(start).low;
}

/// The instructions of a CTA that has 64 rows in all 128 lanes, alone or in a pair. D's right half lies under its left,
/// from lane 64 on. They are for 16-bit types, and for one thread.
template <int kCtas>
struct Folded {
  /// PTX ISA, "tcgen05.mma.ws" and "tcgen05.mma".
  FMHA_DEVICE static void mma(TmemAddress d, MatrixDescriptor a, MatrixDescriptor b, InstructionDescriptor shape,
                              bool accumulate) {
    if constexpr (kCtas == 1)
      umma_folded(d, a, b, shape, accumulate);
    else
      CtaGroup<kCtas>::template mma<Element::kBf16>(d, a.umma_bits(), b.umma_bits(), shape, accumulate);
  }

  /// With A in tensor memory, where each half of the lanes has its own. PTX ISA, "tcgen05.mma.ws" and "tcgen05.mma".
  FMHA_DEVICE static void mma(TmemAddress d, TmemAddress a, u64 b, InstructionDescriptor shape, bool accumulate) {
    if constexpr (kCtas == 1)
      asm volatile(
          "{ .reg .pred p;\n"
          "  setp.ne.u32 p, %4, 0;\n"
          "  tcgen05.mma.ws.cta_group::1.kind::f16 [%0], [%1], %2, %3, p; }" ::"r"(d.bits),
          "r"(a.bits), "l"(b), "r"(shape.bits), "r"(u32{accumulate})
          : "memory");
    else
      CtaGroup<kCtas>::template mma<Element::kBf16>(d, a, b, shape, accumulate);
  }

  /// 32 bytes of 128 rows, from each CTA's shared memory to 8 columns. PTX ISA, "tcgen05.cp".
  FMHA_DEVICE static void copy(TmemAddress to, u64 from) {
    asm volatile("tcgen05.cp.cta_group::%2.128x256b [%0], %1;" ::"r"(to.bits), "l"(from), "n"(kCtas) : "memory");
  }

  /// A box of a two-dimensional tensor. The barrier is the leader's. PTX ISA, "cp.async.bulk.tensor".
  FMHA_DEVICE static void load(SharedAddress to, const TensorMap& map, int column, int row, SharedAddress barrier) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.cta_group::%5"
        " [%0], [%1, {%2, %3}], [%4];" ::"r"(to),
        "l"(&map), "r"(column), "r"(row), "r"(barrier), "n"(kCtas)
        : "memory");
  }

  /// The same for any four rows. PTX ISA, "cp.async.bulk.tensor".
  FMHA_DEVICE static void gather(SharedAddress to, const TensorMap& map, int column, const Words4& rows,
                                 SharedAddress barrier) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.tile::gather4.mbarrier::complete_tx::bytes.cta_group::%8"
        " [%0], [%1, {%2, %3, %4, %5, %6}], [%7];" ::"r"(to),
        "l"(&map), "r"(column), "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(barrier), "n"(kCtas)
        : "memory");
  }
};

}  // namespace fmha
