#pragma once

#include "ptx/descriptor.cuh"
#include "ptx/register_lists.cuh"

namespace fmha {

/// Comes before the first wgmma of a batch, after whatever else touched its registers. PTX ISA, "wgmma.fence".
FMHA_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

/// PTX ISA, "wgmma.commit_group".
FMHA_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits until at most `kPending` batches are in flight; `result` is the accumulator that this completes.
/// PTX ISA, "wgmma.wait_group".
template <int kPending, int kCount>
FMHA_DEVICE void wgmma_wait(Registers<float, kCount>& result) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
  pin(result);
}

constexpr char kWgmmaBf16[] = "k16.f32.bf16.bf16", kWgmmaFp16[] = "k16.f32.f16.f16", kWgmmaE4m3[] = "k32.f32.e4m3.e4m3";
constexpr char kFlagOff[] = ", 0", kFlagOn[] = ", 1", kNoFlag[] = "";

/// The end of the instruction's name: its depth and its types.
template <Element kElement>
constexpr const char* kWgmmaTypes = kElement == Element::kBf16   ? kWgmmaBf16
                                    : kElement == Element::kFp16 ? kWgmmaFp16
                                                                 : kWgmmaE4m3;

/// The operand that says whether a matrix is transposed. In fp8 none can be, and there is no such operand.
template <int kBytes, Major kMajor>
  requires(kBytes > 1 || kMajor == Major::kK)
constexpr const char* kWgmmaTransposed = kBytes == 1           ? kNoFlag
                                         : kMajor == Major::kK ? kFlagOff
                                                               : kFlagOn;

// wgmma(d, a, b, accumulate): D = A B, plus D if `accumulate`. A is 64 rows of 32 bytes, in shared memory or in
// registers, and B has N columns. PTX ISA, "wgmma.mma_async".
// The arguments after the register count are the operand numbers that follow the accumulators.
// clang-format off
#define FMHA_WGMMA(n, count, s0, s1, s2, s3, s4, s5, s6, s7)                                                         \
  template <Element kElement, Major kMajorOfB, Major kMajorOfA = Major::kK>                                          \
  FMHA_DEVICE void wgmma(Registers<float, count>& d, MatrixDescriptor a, MatrixDescriptor b, bool accumulate) {      \
    asm volatile("{ .reg .pred p;\n  setp.ne.u32 p, " s2 ", 0;\n"                                                    \
                 "  wgmma.mma_async.sync.aligned.m64n" #n s3                                                         \
                 " {" FMHA_SLOTS_##count "}, " s0 ", " s1 ", p, 1, 1" s4 s5 "; }"                                    \
                 : FMHA_OPERANDS_##count("+f", d)                                                                    \
                 : "l"(a.wgmma_bits()), "l"(b.wgmma_bits()), "r"(u32{accumulate}), "C"(kWgmmaTypes<kElement>),       \
                   "C"(kWgmmaTransposed<bytes_of(kElement), kMajorOfA>),                                             \
                   "C"(kWgmmaTransposed<bytes_of(kElement), kMajorOfB>));                                            \
  }                                                                                                                  \
  template <Element kElement, Major kMajorOfB>                                                                       \
  FMHA_DEVICE void wgmma(Registers<float, count>& d, const Words4& a, MatrixDescriptor b, bool accumulate) {         \
    asm volatile("{ .reg .pred p;\n  setp.ne.u32 p, " s5 ", 0;\n"                                                    \
                 "  wgmma.mma_async.sync.aligned.m64n" #n s6                                                         \
                 " {" FMHA_SLOTS_##count "}, {" s0 ", " s1 ", " s2 ", " s3 "}, " s4 ", p, 1, 1" s7 "; }"             \
                 : FMHA_OPERANDS_##count("+f", d)                                                                    \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.wgmma_bits()), "r"(u32{accumulate}),            \
                   "C"(kWgmmaTypes<kElement>), "C"(kWgmmaTransposed<bytes_of(kElement), kMajorOfB>));                \
  }

FMHA_WGMMA(32, 16, "%16", "%17", "%18", "%19", "%20", "%21", "%22", "%23")
FMHA_WGMMA(48, 24, "%24", "%25", "%26", "%27", "%28", "%29", "%30", "%31")
FMHA_WGMMA(64, 32, "%32", "%33", "%34", "%35", "%36", "%37", "%38", "%39")
FMHA_WGMMA(80, 40, "%40", "%41", "%42", "%43", "%44", "%45", "%46", "%47")
FMHA_WGMMA(96, 48, "%48", "%49", "%50", "%51", "%52", "%53", "%54", "%55")
FMHA_WGMMA(112, 56, "%56", "%57", "%58", "%59", "%60", "%61", "%62", "%63")
FMHA_WGMMA(128, 64, "%64", "%65", "%66", "%67", "%68", "%69", "%70", "%71")
FMHA_WGMMA(144, 72, "%72", "%73", "%74", "%75", "%76", "%77", "%78", "%79")
FMHA_WGMMA(160, 80, "%80", "%81", "%82", "%83", "%84", "%85", "%86", "%87")
FMHA_WGMMA(176, 88, "%88", "%89", "%90", "%91", "%92", "%93", "%94", "%95")
FMHA_WGMMA(192, 96, "%96", "%97", "%98", "%99", "%100", "%101", "%102", "%103")
FMHA_WGMMA(208, 104, "%104", "%105", "%106", "%107", "%108", "%109", "%110", "%111")
FMHA_WGMMA(224, 112, "%112", "%113", "%114", "%115", "%116", "%117", "%118", "%119")
FMHA_WGMMA(240, 120, "%120", "%121", "%122", "%123", "%124", "%125", "%126", "%127")
FMHA_WGMMA(256, 128, "%128", "%129", "%130", "%131", "%132", "%133", "%134", "%135")
#undef FMHA_WGMMA
// clang-format on

}  // namespace fmha
