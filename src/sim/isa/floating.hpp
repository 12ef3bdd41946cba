#pragma once

#include <bit>
#include <cstdint>

#include "sim/decode/decoder.hpp"

namespace fmha::sim {

/// Opcodes that integers have too.
enum class Arithmetic : uint8_t { kAdd, kSub, kMul, kMad, kDiv, kMin, kMax, kAbs, kNeg };

void decode_float_arithmetic(Decoder& decoder, Arithmetic operation, const Type& type);

/// The `.min` or `.max` of `redux.sync` and `tcgen05.ld.red`, on the bits of `.f32` values.
struct FloatReduction {
  bool is_max = false;
  bool takes_magnitudes = false;  ///< `.abs`
  bool keeps_nan = false;         ///< `.NaN`

  static FloatReduction take(Decoder& decoder);
  uint32_t operator()(uint32_t left, uint32_t right) const;
};

/// Throws Refusal for a float type that is newer than the architecture.
void require_format(const Decoder& decoder, const Type& type);

/// Makes the instruction just emitted run with the host's arithmetic rounding this way.
void run_with_rounding(Decoder& decoder, Rounding rounding);

/// `.ftz`
inline float flush_subnormal(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>((bits & 0x7f80'0000) == 0 ? bits & 0x8000'0000 : bits);
}

/// `.sat`, which also turns NaN into zero.
template <class T>
T saturate(T value) {
  return value > 0 ? (value < 1 ? value : T{1}) : T{0};
}

}  // namespace fmha::sim
