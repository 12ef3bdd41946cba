#pragma once

#include "ptx/tcgen05.cuh"

// Moves of fewer columns or lanes of tensor memory than a chunk has.

namespace fmha {

/// 8 or 16 columns. PTX ISA, "tcgen05.ld".
template <int kColumns>
FMHA_DEVICE void tmem_load(Registers<float, kColumns>& to, TmemAddress from) {
  if constexpr (kColumns == 8)
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x8.b32 {" FMHA_SLOTS_8 "}, [%8];"
                 : FMHA_OPERANDS_8("=f", to)
                 : "r"(from.bits)
                 : "memory");
  else
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x16.b32 {" FMHA_SLOTS_16 "}, [%16];"
                 : FMHA_OPERANDS_16("=f", to)
                 : "r"(from.bits)
                 : "memory");
}

/// 8 or 16 columns. PTX ISA, "tcgen05.st".
template <int kColumns>
FMHA_DEVICE void tmem_store(TmemAddress to, const Registers<float, kColumns>& from) {
  if constexpr (kColumns == 8)
    asm volatile("tcgen05.st.sync.aligned.32x32b.x8.b32 [%8], {" FMHA_SLOTS_8 "};" ::FMHA_OPERANDS_8("f", from),
                 "r"(to.bits)
                 : "memory");
  else
    asm volatile("tcgen05.st.sync.aligned.32x32b.x16.b32 [%16], {" FMHA_SLOTS_16 "};" ::FMHA_OPERANDS_16("f", from),
                 "r"(to.bits)
                 : "memory");
}

/// 16 columns of the first or the second 16 lanes of a quarter. Word j of thread t goes to lane t / 4 + 8 (j % 2) and
/// column 4 (j / 2) + t % 4. PTX ISA, "tcgen05.st".
FMHA_DEVICE void tmem_store_quads(TmemAddress to, int half, const Registers<u32, 8>& from) {
  asm volatile("tcgen05.st.sync.aligned.16x128b.x4.b32 [%8], {" FMHA_SLOTS_8 "};" ::FMHA_OPERANDS_8("r", from),
               "r"(to.bits + (half * kWarpThreads / 2 << TmemAddress::kLaneShift))
               : "memory");
}

/// For an A in shared memory. PTX ISA, "Instruction descriptor".
constexpr InstructionDescriptor with_major_of_a(InstructionDescriptor shape, Major major) {
  constexpr int kAMajorShift = 15;
  return {shape.bits | u32(major) << kAMajorShift};
}

}  // namespace fmha
