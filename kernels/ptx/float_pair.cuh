#pragma once

#include "ptx/base.cuh"

// Arithmetic on two fp32 values in one instruction, from sm_100 on. It saves issue slots.

namespace fmha {

struct FloatPair {
  float low;
  float high;

  static constexpr FloatPair both(float value) { return {value, value}; }
};

/// a b + c. PTX ISA, "Floating Point Instructions: fma".
FMHA_DEVICE FloatPair fma(FloatPair a, FloatPair b, FloatPair c) {
  FloatPair result;
  asm("{ .reg .b64 a, b, c;\n"
      "  mov.b64 a, {%2, %3}; mov.b64 b, {%4, %5}; mov.b64 c, {%6, %7};\n"
      "  fma.rn.f32x2 a, a, b, c;\n"
      "  mov.b64 {%0, %1}, a; }"
      : "=f"(result.low), "=f"(result.high)
      : "f"(a.low), "f"(a.high), "f"(b.low), "f"(b.high), "f"(c.low), "f"(c.high));
  return result;
}

constexpr char kPtxAdd[] = "add", kPtxSub[] = "sub", kPtxMul[] = "mul";

/// PTX ISA, "Floating Point Instructions": add, sub and mul.
template <const char* kOperation>
FMHA_DEVICE FloatPair on_pairs(FloatPair a, FloatPair b) {
  FloatPair result;
  asm("{ .reg .b64 a, b;\n"
      "  mov.b64 a, {%2, %3}; mov.b64 b, {%4, %5};\n"
      "  %6.rn.f32x2 a, a, b;\n"
      "  mov.b64 {%0, %1}, a; }"
      : "=f"(result.low), "=f"(result.high)
      : "f"(a.low), "f"(a.high), "f"(b.low), "f"(b.high), "C"(kOperation));
  return result;
}

FMHA_DEVICE FloatPair operator+(FloatPair a, FloatPair b) { return on_pairs<kPtxAdd>(a, b); }
FMHA_DEVICE FloatPair operator-(FloatPair a, FloatPair b) { return on_pairs<kPtxSub>(a, b); }
FMHA_DEVICE FloatPair operator*(FloatPair a, FloatPair b) { return on_pairs<kPtxMul>(a, b); }

}  // namespace fmha
