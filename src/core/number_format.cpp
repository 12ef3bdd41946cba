#include "core/number_format.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/vectorised.hpp"

namespace fmha {
namespace {

constexpr uint32_t kSign16 = 0x8000;
constexpr uint32_t kQuietNan16 = 0x7fff;
constexpr uint32_t kFp16Infinity = 0x7c00;
constexpr uint32_t kFp16SmallestNormal = 0x0400;
constexpr int kFp16DroppedBits = 13;
constexpr uint32_t kFp16Rebias = (127 - 15) << 23;
constexpr float kFp16Step = 0x1p-24F;  // between subnormals
constexpr float kFp16Overflow = 65520;

constexpr uint32_t kSign8 = 0x80;
constexpr uint32_t kNan8 = 0x7f;
constexpr uint32_t kFp8SmallestNormal = 0x08;
constexpr int kFp8DroppedBits = 20;
constexpr uint32_t kFp8Rebias = (127 - 7) << 23;
constexpr float kFp8Step = 0x1p-9F;
constexpr uint32_t kQuietNan32 = 0x7fc00000;

constexpr uint32_t shift_to_nearest_even(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

uint32_t encode_fp16_magnitude(float magnitude) {
  if (magnitude >= kFp16Overflow) return kFp16Infinity;
  if (magnitude < precision_of(DType::kFp16).smallest_normal) return std::lrint(magnitude / kFp16Step);
  return shift_to_nearest_even(std::bit_cast<uint32_t>(magnitude) - kFp16Rebias, kFp16DroppedBits);
}

uint32_t encode_fp8_magnitude(float magnitude) {
  if (std::isnan(magnitude)) return kNan8;
  if (magnitude < precision_of(DType::kFp8).smallest_normal) return std::lrint(magnitude / kFp8Step);
  return shift_to_nearest_even(std::bit_cast<uint32_t>(std::min(magnitude, kFp8Largest)) - kFp8Rebias, kFp8DroppedBits);
}

[[gnu::always_inline]] inline float decode_bf16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

/// Free of branches, so that loops over it vectorise.
[[gnu::always_inline]] inline float decode_fp16(uint32_t bits) {
  const uint32_t magnitude = bits & ~kSign16;
  const uint32_t normal = (magnitude << kFp16DroppedBits) + (magnitude >= kFp16Infinity ? 2 : 1) * kFp16Rebias;
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * kFp16Step);
  const uint32_t is_subnormal = -static_cast<uint32_t>(magnitude < kFp16SmallestNormal);
  return std::bit_cast<float>((subnormal & is_subnormal) | (normal & ~is_subnormal) | (bits & kSign16) << 16);
}

[[gnu::always_inline]] inline float decode_fp8(uint32_t bits) {
  const uint32_t magnitude = bits & ~kSign8;
  const uint32_t normal = ((magnitude << kFp8DroppedBits) + kFp8Rebias) | (magnitude == kNan8 ? kQuietNan32 : 0);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * kFp8Step);
  const uint32_t is_subnormal = -static_cast<uint32_t>(magnitude < kFp8SmallestNormal);
  return std::bit_cast<float>((subnormal & is_subnormal) | (normal & ~is_subnormal) | (bits & kSign8) << 24);
}

template <class Stored>
[[gnu::always_inline]] inline Stored element_at(const std::byte* from, size_t index) {
  Stored value;
  std::memcpy(&value, from + index * sizeof value, sizeof value);
  return value;
}

template <class Wide>
[[gnu::always_inline]] inline void widen(const std::byte* __restrict from, DType dtype, Wide* __restrict to,
                                         size_t count) {
  switch (dtype) {
    case DType::kBf16:
      for (size_t i = 0; i < count; ++i) to[i] = decode_bf16(element_at<uint16_t>(from, i));
      break;
    case DType::kFp16:
      for (size_t i = 0; i < count; ++i) to[i] = decode_fp16(element_at<uint16_t>(from, i));
      break;
    case DType::kFp8:
      for (size_t i = 0; i < count; ++i) to[i] = decode_fp8(element_at<uint8_t>(from, i));
      break;
    case DType::kFp32:
      for (size_t i = 0; i < count; ++i) to[i] = element_at<float>(from, i);
      break;
  }
}

FMHA_VECTORISED void widen_to_float(const std::byte* from, DType dtype, std::span<float> to) {
  widen(from, dtype, to.data(), to.size());
}

FMHA_VECTORISED void widen_to_double(const std::byte* from, DType dtype, std::span<double> to) {
  widen(from, dtype, to.data(), to.size());
}

}  // namespace

uint32_t encode(float value, DType dtype) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (dtype == DType::kFp32) return bits;
  if (dtype == DType::kFp8) return (bits >> 24 & kSign8) | encode_fp8_magnitude(std::abs(value));
  if (std::isnan(value)) return kQuietNan16;
  if (dtype == DType::kBf16) return shift_to_nearest_even(bits, 16);
  return (bits >> 16 & kSign16) | encode_fp16_magnitude(std::abs(value));
}

float decode(uint32_t bits, DType dtype) {
  switch (dtype) {
    case DType::kBf16: return decode_bf16(bits);
    case DType::kFp16: return decode_fp16(bits);
    case DType::kFp8: return decode_fp8(bits);
    case DType::kFp32: break;
  }
  return std::bit_cast<float>(bits);
}

void decode(const std::byte* from, DType dtype, std::span<float> to) { widen_to_float(from, dtype, to); }
void decode(const std::byte* from, DType dtype, std::span<double> to) { widen_to_double(from, dtype, to); }

}  // namespace fmha
