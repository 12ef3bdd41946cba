#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "sim/ptx/types.hpp"

/// How the elements of the tensor cores' operands are stored, and loops that vectorise to turn them into floats.
///
/// An element of 4 or 6 bits takes a byte. In registers and tensor memory it lies in that byte, and in shared memory
/// 16 of them lie together at the start of 16 bytes. Only `.e2m1x2` has no padding.
namespace fmha::sim {

/// The room that one element takes.
constexpr int stored_bits(const Type& type) { return type.bits < 8 ? 8 : type.bits / type.count; }

/// How far up its byte an element lies in registers and tensor memory: one of 4 bits takes the middle.
constexpr int shift_in_byte(int element_bits) { return element_bits == 4 ? 2 : 0; }

/// Field `index` of those of `bits` bits that lie one after another, the first in the lowest bits.
inline uint8_t packed_field(const void* data, int index, int bits) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  const int first = index * bits;
  const uint32_t two_bytes = bytes[first / 8] | bytes[(first + bits - 1) / 8] << 8;
  return static_cast<uint8_t>(two_bytes >> first % 8 & ((1U << bits) - 1));
}

template <const FloatFormat* kFormat>
inline const std::array<float, 256> kByteValues = [] {
  std::array<float, 256> values{};
  for (uint32_t bits = 0; bits < values.size(); ++bits) values[bits] = kFormat->decode(bits);
  return values;
}();

/// The value of each code of a format of at most 8 bits. Bits above the code are ignored.
inline const std::array<float, 256>& byte_values(const FloatFormat* format) {
  if (format == &kE4m3) return kByteValues<&kE4m3>;
  if (format == &kE5m2) return kByteValues<&kE5m2>;
  if (format == &kE2m3) return kByteValues<&kE2m3>;
  if (format == &kE3m2) return kByteValues<&kE3m2>;
  return format == &kE2m1 ? kByteValues<&kE2m1> : kByteValues<&kUe8m0>;
}

/// A block scale, of format `.ue8m0`, or `.e4m3` for the unsigned `.ue4m3`.
inline float scale_value(const FloatFormat* format, uint32_t byte) {
  return byte_values(format)[byte & (format == &kE4m3 ? 0x7f : 0xff)];
}

/// Calls `body` with a zero of an element's size, and a function that widens one as registers hold it. Not for
/// `.e2m1x2`.
template <class Body>
void with_widener(const Type& type, const Body& body) {
  if (type.format == &kBfloat) return body(uint16_t{}, [](uint16_t bits) { return bfloat_to_float(bits); });
  if (type.format == &kHalf) return body(uint16_t{}, [](uint16_t bits) { return half_to_float(bits); });
  if (type.format == &kTensorFloat)
    return body(uint32_t{}, [](uint32_t bits) {
      return std::bit_cast<float>(bits >> kTensorFloat.padding_bits << kTensorFloat.padding_bits);
    });
  if (!type.is_float())
    return body(uint8_t{}, [sign = type.is_signed() ? 0x80 : 0](uint8_t bits) {
      return static_cast<float>((bits ^ sign) - sign);
    });
  body(uint8_t{}, [&table = byte_values(type.format), shift = shift_in_byte(type.bits)](uint8_t bits) {
    return table[bits >> shift];
  });
}

template <class Element, size_t kCount, class Widen>
std::array<float, kCount> widened(const void* data, const Widen& widen) {
  std::array<Element, kCount> elements;
  std::memcpy(elements.data(), data, sizeof elements);
  std::array<float, kCount> values;
  for (size_t i = 0; i < kCount; ++i) values[i] = widen(elements[i]);
  return values;
}

/// The same for `.e2m1x2`.
template <size_t kCount>
std::array<float, kCount> widened_e2m1(const void* data) {
  std::array<float, kCount> values;
  for (size_t i = 0; i < kCount; ++i) values[i] = kByteValues<&kE2m1>[packed_field(data, static_cast<int>(i), 4)];
  return values;
}

}  // namespace fmha::sim
