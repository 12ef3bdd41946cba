#pragma once

#include "ptx/base.cuh"

// Values of fewer than 32 bits.

namespace fmha {

/// Eight e2m1 values, in order. From sm_100a on. PTX ISA, "cvt".
FMHA_DEVICE Words4 e2m1_word_to_fp16(u32 nibbles) {
  Words4 pairs;
  asm("{ .reg .b8 a, b, c, d;\n"
      "  mov.b32 {a, b, c, d}, %4;\n"
      "  cvt.rn.f16x2.e2m1x2 %0, a;\n"
      "  cvt.rn.f16x2.e2m1x2 %1, b;\n"
      "  cvt.rn.f16x2.e2m1x2 %2, c;\n"
      "  cvt.rn.f16x2.e2m1x2 %3, d; }"
      : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
      : "r"(nibbles));
  return pairs;
}

/// Four e4m3 values, in order. PTX ISA, "cvt".
FMHA_DEVICE Words2 e4m3_word_to_fp16(u32 bytes) {
  Words2 pairs;
  asm("{ .reg .b16 a, b;\n"
      "  mov.b32 {a, b}, %2;\n"
      "  cvt.rn.f16x2.e4m3x2 %0, a;\n"
      "  cvt.rn.f16x2.e4m3x2 %1, b; }"
      : "=r"(pairs[0]), "=r"(pairs[1])
      : "r"(bytes));
  return pairs;
}

/// In each half. PTX ISA, "Half Precision Floating Point Instructions: mul".
template <Element kElement>
FMHA_DEVICE u32 multiply_pairs(u32 a, u32 b) {
  u32 pair;
  asm("mul.rn.%3x2 %0, %1, %2;" : "=r"(pair) : "r"(a), "r"(b), "C"(kPtxName<kElement>));
  return pair;
}

/// One half of a pair, in both halves. PTX ISA, "mov".
FMHA_DEVICE u32 repeat_half(u32 pair, bool upper) {
  unsigned short low, high;
  asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(pair));
  asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(upper ? high : low));
  return pair;
}

/// The bits of `set` where the mask has ones, and else those of `clear`. PTX ISA, "lop3".
FMHA_DEVICE u32 select_bits(u32 mask, u32 set, u32 clear) {
  u32 bits;
  asm("lop3.b32 %0, %1, %2, %3, 0xe4;" : "=r"(bits) : "r"(set), "r"(clear), "r"(mask));
  return bits;
}

/// PTX ISA, "ld".
FMHA_DEVICE u32 load_shared_half(SharedAddress from) {
  u32 value;
  asm volatile("ld.shared.u16 %0, [%1];" : "=r"(value) : "r"(from) : "memory");
  return value;
}

/// The lower half of a word. PTX ISA, "st".
FMHA_DEVICE void store_shared_half(SharedAddress to, u32 word) {
  asm volatile("st.shared.u16 [%0], %1;" ::"r"(to), "h"(static_cast<unsigned short>(word)) : "memory");
}

/// The lower half of a word. PTX ISA, "st".
FMHA_DEVICE void store_global_half(u64 to, u32 word) {
  asm volatile("st.global.u16 [%0], %1;" ::"l"(to), "h"(static_cast<unsigned short>(word)) : "memory");
}

}  // namespace fmha
