#pragma once

#include "ptx/base.cuh"

namespace fmha {

constexpr float kInfinity = __builtin_bit_cast(float, 0x7f800000);
constexpr float kLog2E = 1.4426950408889634f;
constexpr float kLn2 = 0.6931471805599453f;

FMHA_DEVICE float ex2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

FMHA_DEVICE float lg2(float x) {
  float result;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

FMHA_DEVICE float rcp(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// a b + c, clamped to [0, 1].
FMHA_DEVICE float fma_saturated(float a, float b, float c) {
  float result;
  asm("fma.rn.sat.f32 %0, %1, %2, %3;" : "=f"(result) : "f"(a), "f"(b), "f"(c));
  return result;
}

/// Rounds two values into one register, `low` at the lower address.
template <Element kElement>
FMHA_DEVICE u32 pack_pair(float low, float high) {
  u32 pair;
  asm("cvt.rn.%3x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low), "C"(kPtxName<kElement>));
  return pair;
}

/// Rounds two values to e4m3, and puts them in one half of a word. The lower half comes first, and clears the upper.
FMHA_DEVICE void pack_e4m3_pair(u32& word, bool upper, float low, float high) {
  unsigned short pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  if (upper)
    asm("mov.b32 %0, {%1, %2};" : "=r"(word) : "h"(static_cast<unsigned short>(word)), "h"(pair));
  else
    word = pair;
}

}  // namespace fmha
