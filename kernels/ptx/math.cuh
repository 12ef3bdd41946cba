#pragma once

#include "ptx/base.cuh"

namespace fmha {

constexpr float kInfinity = __builtin_bit_cast(float, 0x7f800000);
constexpr float kLog2E = 1.4426950408889634f;
constexpr float kLn2 = 0.6931471805599453f;

/// PTX ISA, "ex2".
FMHA_DEVICE float ex2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// PTX ISA, "lg2".
FMHA_DEVICE float lg2(float x) {
  float result;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// PTX ISA, "rcp".
FMHA_DEVICE float rcp(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// a b + c, clamped to [0, 1]. PTX ISA, "Floating Point Instructions: fma".
FMHA_DEVICE float fma_saturated(float a, float b, float c) {
  float result;
  asm("fma.rn.sat.f32 %0, %1, %2, %3;" : "=f"(result) : "f"(a), "f"(b), "f"(c));
  return result;
}

/// Rounds two values into one register, `low` at the lower address. PTX ISA, "cvt".
template <Element kElement>
FMHA_DEVICE u32 pack_pair(float low, float high) {
  u32 pair;
  asm("cvt.rn.%3x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low), "C"(kPtxName<kElement>));
  return pair;
}

/// One half of a pair of fp16. PTX ISA, "cvt".
FMHA_DEVICE float unpack_fp16(u32 pair, bool upper) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<unsigned short>(upper ? pair >> 16 : pair)));
  return value;
}

/// Rounds two values to e4m3, and puts them in one half of a word. The lower half comes first, and clears the upper.
/// PTX ISA, "cvt".
FMHA_DEVICE void pack_e4m3_pair(u32& word, bool upper, float low, float high) {
  unsigned short pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  if (upper)
    asm("mov.b32 %0, {%1, %2};" : "=r"(word) : "h"(static_cast<unsigned short>(word)), "h"(pair));
  else
    word = pair;
}

/// a b + c, in each half. PTX ISA, "Half Precision Floating Point Instructions: fma".
template <Element kElement>
FMHA_DEVICE u32 fma_pairs(u32 a, u32 b, u32 c) {
  u32 pair;
  asm("fma.rn.%4x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c), "C"(kPtxName<kElement>));
  return pair;
}

#ifdef __CUDA_ARCH__
constexpr bool kConvertsE4m3 = __CUDA_ARCH__ >= 890;
#else
constexpr bool kConvertsE4m3 = false;  // nvcc's pass for the host
#endif

/// Of the low two bytes. PTX ISA, "cvt".
FMHA_DEVICE u32 e4m3_pair_to_fp16(u32 bytes) {
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(static_cast<unsigned short>(bytes)));
  return pair;
}

/// In a selector, this bit asks for eight copies of the byte's sign.
constexpr u32 kSignOfByte = 8;

/// Each of the low four nibbles of `selectors` picks a byte of `bytes`. PTX ISA, "prmt".
FMHA_DEVICE u32 permute_bytes(u32 bytes, u32 selectors) {
  u32 picked;
  asm("prmt.b32 %0, %1, 0, %2;" : "=r"(picked) : "r"(bytes), "r"(selectors));
  return picked;
}

}  // namespace fmha
