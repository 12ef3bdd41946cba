#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "sim/numerics/float_format.hpp"

/// Turns the operands of tensor cores into floats, in loops that vectorise.
namespace fmha::sim {

template <const FloatFormat* kFormat>
inline const std::array<float, 256> kByteValues = [] {
  std::array<float, 256> values{};
  for (uint32_t bits = 0; bits < values.size(); ++bits) values[bits] = kFormat->decode(bits);
  return values;
}();

/// Calls `body` with a zero of an element's size, and a function that widens one.
template <class Body>
void with_widener(const FloatFormat* format, const Body& body) {
  if (format == &kBfloat) return body(uint16_t{}, [](uint16_t bits) { return bfloat_to_float(bits); });
  if (format == &kHalf) return body(uint16_t{}, [](uint16_t bits) { return half_to_float(bits); });
  if (format == &kTensorFloat)
    return body(uint32_t{}, [](uint32_t bits) {
      return std::bit_cast<float>(bits >> kTensorFloat.padding_bits << kTensorFloat.padding_bits);
    });
  const auto& table = format == &kE4m3 ? kByteValues<&kE4m3> : kByteValues<&kE5m2>;
  body(uint8_t{}, [&table](uint8_t bits) { return table[bits]; });
}

template <class Element, size_t kCount, class Widen>
std::array<float, kCount> widened(const void* data, const Widen& widen) {
  std::array<Element, kCount> elements;
  std::memcpy(elements.data(), data, sizeof elements);
  std::array<float, kCount> values;
  for (size_t i = 0; i < kCount; ++i) values[i] = widen(elements[i]);
  return values;
}

}  // namespace fmha::sim
