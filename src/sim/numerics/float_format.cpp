#include "sim/numerics/float_format.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace fmha::sim {
namespace {

/// Codes without sign and padding, which count up with the magnitude.
struct Codes {
  explicit Codes(const FloatFormat& format)
      : nan((1U << (format.exponent_bits + format.mantissa_bits)) - 1),
        overflow(format.has_infinity ? nan >> format.mantissa_bits << format.mantissa_bits
                                     : nan + (format.has_nan ? 0 : 1)),
        sign(nan + 1),
        min_exponent(2 - (1 << (format.exponent_bits - 1))) {}

  uint32_t nan;
  uint32_t overflow;  ///< the first code that is not finite
  uint32_t sign;
  int min_exponent;
};

bool overflows_to_infinity(Rounding rounding, bool negative) {
  if (rounding == Rounding::kTowardZero) return false;
  return rounding != (negative ? Rounding::kUp : Rounding::kDown);
}

constexpr int kScaleBias = 127;
constexpr uint32_t kScaleNan = 0xff;

float decode_scale(uint32_t code) {
  return code == kScaleNan ? std::numeric_limits<float>::quiet_NaN()
                           : std::ldexp(1.0F, static_cast<int>(code) - kScaleBias);
}

/// The sign is dropped, and whatever lies below the smallest scale becomes that.
uint32_t encode_scale(double value, Rounding rounding, bool saturate) {
  if (std::isnan(value)) return kScaleNan;
  const double magnitude = std::clamp(std::abs(value), 0x1p-127, 0x1p128);
  const int exponent = std::ilogb(magnitude);
  const bool rounds_up = rounding == Rounding::kUp && magnitude > std::ldexp(1.0, exponent);
  return std::min<uint32_t>(exponent + kScaleBias + (rounds_up ? 1 : 0), saturate ? kScaleNan - 1 : kScaleNan);
}

}  // namespace

double round_to_integer(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::kNearestEven: return std::nearbyint(value);
    case Rounding::kTowardZero: return std::trunc(value);
    case Rounding::kDown: return std::floor(value);
    case Rounding::kUp: return std::ceil(value);
    case Rounding::kNearestAway: return std::round(value);
  }
  return value;
}

float FloatFormat::decode(uint32_t bits) const {
  if (mantissa_bits == 0) return decode_scale(bits & kScaleNan);
  const Codes codes(*this);
  bits >>= padding_bits;
  const uint32_t code = bits & codes.nan;
  float magnitude = std::numeric_limits<float>::quiet_NaN();
  if (code < codes.overflow) {
    const uint32_t binade = std::max(code >> mantissa_bits, 1U) - 1;
    magnitude = std::ldexp(static_cast<float>(code - (binade << mantissa_bits)),
                           codes.min_exponent + static_cast<int>(binade) - mantissa_bits);
  } else if (has_infinity && code == codes.overflow) {
    magnitude = std::numeric_limits<float>::infinity();
  }
  return (bits & codes.sign) != 0 ? -magnitude : magnitude;
}

uint32_t FloatFormat::encode(double value, Rounding rounding, bool saturate) const {
  if (mantissa_bits == 0) return encode_scale(value, rounding, saturate);
  const Codes codes(*this);
  if (std::isnan(value)) return codes.nan << padding_bits;

  const bool negative = std::signbit(value);
  uint32_t code = codes.overflow;
  if (std::isfinite(value)) {
    const int exponent = value == 0 ? codes.min_exponent : std::max(std::ilogb(value), codes.min_exponent);
    const double units = std::abs(round_to_integer(std::ldexp(value, mantissa_bits - exponent), rounding));
    code = (static_cast<uint32_t>(exponent - codes.min_exponent) << mantissa_bits) + static_cast<uint32_t>(units);
    saturate = saturate || !overflows_to_infinity(rounding, negative);
  }
  code = std::min(code, saturate || !has_nan ? codes.overflow - 1 : codes.overflow);
  return (code | (negative ? codes.sign : 0)) << padding_bits;
}

double FloatFormat::round_stochastically(double value, double fraction) const {
  if (!std::isfinite(value) || value == 0) return value;
  const int last_place = std::max(std::ilogb(value), Codes(*this).min_exponent) - mantissa_bits;
  const double units = std::floor(std::ldexp(std::abs(value), -last_place) + fraction);
  return std::copysign(std::ldexp(units, last_place), value);
}

}  // namespace fmha::sim
