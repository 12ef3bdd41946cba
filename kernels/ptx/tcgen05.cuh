#pragma once

#include "ptx/descriptor.cuh"
#include "ptx/mbarrier.cuh"
#include "ptx/register_lists.cuh"

namespace fmha {

/// A place in tensor memory, which has 128 lanes of 512 32-bit columns. PTX ISA, "Tensor Memory Addressing".
struct TmemAddress {
  static constexpr int kLaneShift = 16;

  u32 bits;

  constexpr TmemAddress column(int columns) const { return {bits + columns}; }
  /// A warp may load and store only the quarter of the lanes that its index names.
  constexpr TmemAddress quarter_of(int warp) const {
    return {bits + (warp % kWarpgroupWarps * kWarpThreads << kLaneShift)};
  }
};

/// The shape and types of a tcgen05.mma with an fp32 result and a K-major A. PTX ISA, "Instruction descriptor".
struct InstructionDescriptor {
  u32 bits;

  static constexpr InstructionDescriptor of(Element element, int m, int n, Major major_of_b) {
    const u32 type = element == Element::kBf16 ? 1 : 0;  // e4m3 is 0 in its own kind
    return {kFp32Result | type << kATypeShift | type << kBTypeShift | u32(major_of_b) << kBMajorShift |
            u32(n / 8) << kNShift | u32(m / 16) << kMShift};
  }

 private:
  static constexpr u32 kFp32Result = 1 << 4;
  static constexpr int kATypeShift = 7;
  static constexpr int kBTypeShift = 10;
  static constexpr int kBMajorShift = 16;
  static constexpr int kNShift = 17;
  static constexpr int kMShift = 24;
};
static_assert(InstructionDescriptor::of(Element::kBf16, 128, 128, Major::kMn).bits == 0x08210490);
static_assert(InstructionDescriptor::of(Element::kE4m3, 128, 128, Major::kK).bits == 0x08200010);

/// For one whole warp. The address is written to `slot`, where others may read it after a barrier.
/// PTX ISA, "tcgen05.alloc".
FMHA_DEVICE void tmem_alloc(SharedAddress slot, int columns) {
  asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;" ::"r"(slot), "r"(columns)
               : "memory");
}

/// Lets another CTA on this SM allocate. PTX ISA, "tcgen05.relinquish_alloc_permit".
FMHA_DEVICE void tmem_relinquish_alloc_permit() {
  asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" ::: "memory");
}

/// PTX ISA, "tcgen05.dealloc".
FMHA_DEVICE void tmem_dealloc(TmemAddress base, int columns) {
  asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" ::"r"(base.bits), "r"(columns) : "memory");
}

/// The columns that one load or store below moves. Each thread of the warp has one lane.
constexpr int kTmemChunkColumns = 32;

/// PTX ISA, "tcgen05.ld".
FMHA_DEVICE void tmem_load_chunk(float* to, TmemAddress from) {
  asm volatile("tcgen05.ld.sync.aligned.32x32b.x32.b32 {" FMHA_SLOTS_32 "}, [%32];"
               : FMHA_OPERANDS_32("=f", to)
               : "r"(from.bits)
               : "memory");
}

/// PTX ISA, "tcgen05.st".
FMHA_DEVICE void tmem_store_chunk(TmemAddress to, const Registers<u32, kTmemChunkColumns>& from) {
  asm volatile("tcgen05.st.sync.aligned.32x32b.x32.b32 [%32], {" FMHA_SLOTS_32 "};" ::FMHA_OPERANDS_32("r", from),
               "r"(to.bits)
               : "memory");
}

/// PTX ISA, "tcgen05.wait".
FMHA_DEVICE void tmem_wait_loads() { asm volatile("tcgen05.wait::ld.sync.aligned;" ::: "memory"); }
/// PTX ISA, "tcgen05.wait".
FMHA_DEVICE void tmem_wait_stores() { asm volatile("tcgen05.wait::st.sync.aligned;" ::: "memory"); }

/// These two surround any barrier that hands tensor memory from one thread to another. PTX ISA, "tcgen05.fence".
FMHA_DEVICE void tcgen05_fence_before_sync() { asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory"); }
/// PTX ISA, "tcgen05.fence".
FMHA_DEVICE void tcgen05_fence_after_sync() { asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory"); }

/// One arrival on the barrier, once every MMA that this thread has issued has finished. PTX ISA, "tcgen05.commit".
FMHA_DEVICE void umma_commit(Mbarrier barrier) {
  asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(barrier.address)
               : "memory");
}

/// The same in each CTA whose bit is set in `ranks`. PTX ISA, "tcgen05.commit".
FMHA_DEVICE void umma_commit(Mbarrier barrier, unsigned short ranks) {
  asm volatile(
      "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;" ::"r"(
          barrier.address),
      "h"(ranks)
      : "memory");
}

constexpr char kKind16Bit[] = "f16", kKindFp8[] = "f8f6f4";

template <Element kElement>
constexpr const char* kUmmaKind = kElement == Element::kE4m3 ? kKindFp8 : kKind16Bit;

/// D = A B, plus D if `accumulate`, over 32 bytes of the summed dimension. For one thread. PTX ISA, "tcgen05.mma".
template <Element kElement>
FMHA_DEVICE void umma(TmemAddress d, MatrixDescriptor a, MatrixDescriptor b, InstructionDescriptor shape,
                      bool accumulate) {
  asm volatile(
      "{ .reg .pred p;\n"
      "  setp.ne.u32 p, %4, 0;\n"
      "  tcgen05.mma.cta_group::1.kind::%5 [%0], %1, %2, %3, p; }" ::"r"(d.bits),
      "l"(a.umma_bits()), "l"(b.umma_bits()), "r"(shape.bits), "r"(u32{accumulate}), "C"(kUmmaKind<kElement>)
      : "memory");
}

/// The same with A in tensor memory: 8 columns of packed values. PTX ISA, "tcgen05.mma".
template <Element kElement>
FMHA_DEVICE void umma(TmemAddress d, TmemAddress a, MatrixDescriptor b, InstructionDescriptor shape, bool accumulate) {
  asm volatile(
      "{ .reg .pred p;\n"
      "  setp.ne.u32 p, %4, 0;\n"
      "  tcgen05.mma.cta_group::1.kind::%5 [%0], [%1], %2, %3, p; }" ::"r"(d.bits),
      "r"(a.bits), "l"(b.umma_bits()), "r"(shape.bits), "r"(u32{accumulate}), "C"(kUmmaKind<kElement>)
      : "memory");
}

/// For 16-bit types and an M of 64, on all 128 lanes: D's right half lies under its left, from lane 64 on.
/// PTX ISA, "tcgen05.mma.ws".
FMHA_DEVICE void umma_folded(TmemAddress d, MatrixDescriptor a, MatrixDescriptor b, InstructionDescriptor shape,
                             bool accumulate) {
  asm volatile(
      "{ .reg .pred p;\n"
      "  setp.ne.u32 p, %4, 0;\n"
      "  tcgen05.mma.ws.cta_group::1.kind::f16 [%0], %1, %2, %3, p; }" ::"r"(d.bits),
      "l"(a.umma_bits()), "l"(b.umma_bits()), "r"(shape.bits), "r"(u32{accumulate})
      : "memory");
}

}  // namespace fmha
