#pragma once

#include "ptx/tcgen05.cuh"

// MMAs on e4m3 with an e8m0 scale for each 32 elements of the sum.

namespace fmha {

/// The shape of such an MMA, and which byte of their cells in tensor memory the scales of A and B are.
/// PTX ISA, "Instruction descriptor", for kind::mxf8f6f4.
struct ScaledDescriptor {
  u32 bits;

  static constexpr ScaledDescriptor of(int m, int n, Major major_of_b, u32 scale_id) {
    return {scale_id << kBScaleIdShift | u32(major_of_b) << kBMajorShift | u32(n / 8) << kNShift | kE8m0Scales |
            u32(m / 128) << kMShift | scale_id << kAScaleIdShift};
  }

 private:
  static constexpr int kBScaleIdShift = 4;
  static constexpr int kBMajorShift = 16;
  static constexpr int kNShift = 17;
  static constexpr u32 kE8m0Scales = 1 << 23;
  static constexpr int kMShift = 27;
  static constexpr int kAScaleIdShift = 29;
};
static_assert(ScaledDescriptor::of(128, 128, Major::kK, 3).bits == 0x68a00030);

/// 32 rows of 16 bytes into four columns of each quarter of the lanes. This thread's later MMAs wait for it.
/// PTX ISA, "tcgen05.cp".
FMHA_DEVICE void tmem_copy_to_quarters(TmemAddress to, SharedAddress from) {
  asm volatile("tcgen05.cp.cta_group::1.32x128b.warpx4 [%0], %1;" ::"r"(to.bits),
               "l"(MatrixDescriptor::of_strips(from, 0).umma_bits())
               : "memory");
}

/// D = A B, plus D if `accumulate`, over one block of 32. For one thread. PTX ISA, "tcgen05.mma".
FMHA_DEVICE void umma_scaled(TmemAddress d, MatrixDescriptor a, MatrixDescriptor b, ScaledDescriptor shape,
                             TmemAddress a_scales, TmemAddress b_scales, bool accumulate) {
  asm volatile(
      "{ .reg .pred p;\n"
      "  setp.ne.u32 p, %6, 0;\n"
      "  tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale [%0], %1, %2, %3, [%4], [%5], p; }" ::"r"(d.bits),
      "l"(a.umma_bits()), "l"(b.umma_bits()), "r"(shape.bits), "r"(a_scales.bits), "r"(b_scales.bits),
      "r"(u32{accumulate})
      : "memory");
}

/// The same with A in tensor memory. PTX ISA, "tcgen05.mma".
FMHA_DEVICE void umma_scaled(TmemAddress d, TmemAddress a, MatrixDescriptor b, ScaledDescriptor shape,
                             TmemAddress a_scales, TmemAddress b_scales, bool accumulate) {
  asm volatile(
      "{ .reg .pred p;\n"
      "  setp.ne.u32 p, %6, 0;\n"
      "  tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale [%0], [%1], %2, %3, [%4], [%5], p; }" ::"r"(d.bits),
      "r"(a.bits), "l"(b.umma_bits()), "r"(shape.bits), "r"(a_scales.bits), "r"(b_scales.bits), "r"(u32{accumulate})
      : "memory");
}

}  // namespace fmha
