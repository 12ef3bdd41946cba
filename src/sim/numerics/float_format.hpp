#pragma once

#include <bit>
#include <cstdint>

namespace fmha::sim {

/// PTX's `.rn`, `.rz`, `.rm`, `.rp` and `.rna`.
enum class Rounding : uint8_t { kNearestEven, kTowardZero, kDown, kUp, kNearestAway };

/// A binary format narrower than `.f32`.
struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  bool has_infinity;
  int padding_bits = 0;  ///< ignored bits below the mantissa
  bool has_nan = true;

  /// Exact.
  float decode(uint32_t bits) const;
  /// A NaN becomes the code of all ones but the sign, which is the largest value where there is no NaN. With
  /// `saturate`, so does infinity become the largest finite value.
  uint32_t encode(double value, Rounding rounding = Rounding::kNearestEven, bool saturate = false) const;
  /// `.rs`: adds `fraction` of the last place to the magnitude, and cuts off what lies below that place.
  double round_stochastically(double value, double fraction) const;
  float smallest_normal() const { return decode(1U << (mantissa_bits + padding_bits)); }
};

inline constexpr FloatFormat kHalf{5, 10, true};
inline constexpr FloatFormat kBfloat{8, 7, true};
inline constexpr FloatFormat kTensorFloat{8, 10, true, 13};
inline constexpr FloatFormat kE4m3{4, 3, false};
inline constexpr FloatFormat kE5m2{5, 2, true};
inline constexpr FloatFormat kE2m3{2, 3, false, 0, false};
inline constexpr FloatFormat kE3m2{3, 2, false, 0, false};
inline constexpr FloatFormat kE2m1{2, 1, false, 0, false};
/// A power of two, with no sign and no zero.
inline constexpr FloatFormat kUe8m0{8, 0, false};

/// What `.f32` arithmetic returns for every NaN.
inline constexpr uint32_t kCanonicalNan = 0x7fff'ffff;

double round_to_integer(double value, Rounding rounding);

// The common conversions without branches, so that loops over lanes vectorise.

inline float bfloat_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline float half_to_float(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7fffU;
  const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224U << 23 : 112U << 23);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000U) << 16);
}

inline uint32_t float_to_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return value != value ? 0x7fffU : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline uint32_t float_to_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fff'ffff;
  const uint32_t normal = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Adding one half leaves the value in units of 2^-24, rounded, in the low bits.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ff;
  const uint32_t finite = magnitude < (113U << 23) ? subnormal : normal;
  return value != value ? 0x7fffU : (finite > 0x7c00 ? 0x7c00 : finite) | (bits >> 16 & 0x8000);
}

}  // namespace fmha::sim
