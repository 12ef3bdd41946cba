#include "sim/provenance/value_type.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace fmha::sim {
namespace {

struct ValueTypeRow {
  std::string_view name;
  uint32_t bytes;
  const FloatFormat* format;
  uint32_t special_bits;  ///< a value that has all of these is a NaN or an infinity
};

constexpr auto kValueTypes = std::to_array<ValueTypeRow>({
    {"", 0, nullptr, 0},
    {"f32", 4, &kTensorFloat, 0x7f80'0000},
    {"f16", 2, &kHalf, 0x7c00},
    {"bf16", 2, &kBfloat, 0x7f80},
    {"e4m3", 1, &kE4m3, 0x7f},
    {"e5m2", 1, &kE5m2, 0x7c},
});

const ValueTypeRow& row_of(ValueType type) { return kValueTypes[static_cast<size_t>(type)]; }

template <class Bits>
Finiteness worst_of(ValueType type, const std::byte* data, uint32_t bytes) {
  const auto special = static_cast<Bits>(row_of(type).special_bits);
  Finiteness worst = Finiteness::kFinite;
  for (uint32_t i = 0; i + sizeof(Bits) <= bytes; i += sizeof(Bits)) {
    Bits bits;
    std::memcpy(&bits, data + i, sizeof bits);
    if ((bits & special) != special) continue;
    const float value = decode_value(type, &bits);
    if (std::isnan(value)) return Finiteness::kNan;
    worst = std::max(worst, value > 0 ? Finiteness::kPlusInfinity : Finiteness::kMinusInfinity);
  }
  return worst;
}

}  // namespace

std::string_view name_of(ValueType type) { return row_of(type).name; }

uint32_t bytes_of(ValueType type) { return row_of(type).bytes; }

ValueType value_type_of(const Type& type) {
  if (!type.is_float()) return ValueType::kUnknown;
  if (type.format == nullptr) return type.bits / type.count == 32 ? ValueType::kFp32 : ValueType::kUnknown;
  const auto* found = std::ranges::find(kValueTypes, type.format, &ValueTypeRow::format);
  return found != kValueTypes.end() ? static_cast<ValueType>(found - kValueTypes.begin()) : ValueType::kUnknown;
}

ValueType value_type_of(TensorMapShape::Element element) {
  using enum TensorMapShape::Element;
  if (element == kFp16) return ValueType::kFp16;
  if (element == kBf16) return ValueType::kBf16;
  return element == kFp32 || (element > kBf16 && element < kU4) ? ValueType::kFp32 : ValueType::kUnknown;
}

float decode_value(ValueType type, const void* bytes) {
  uint32_t bits = 0;
  std::memcpy(&bits, bytes, bytes_of(type));
  return type == ValueType::kFp32 ? std::bit_cast<float>(bits) : row_of(type).format->decode(bits);
}

Finiteness finiteness_of(ValueType type, const void* data, uint32_t bytes) {
  const auto* first = static_cast<const std::byte*>(data);
  switch (bytes_of(type)) {
    case sizeof(uint32_t): return worst_of<uint32_t>(type, first, bytes);
    case sizeof(uint16_t): return worst_of<uint16_t>(type, first, bytes);
    case sizeof(uint8_t): return worst_of<uint8_t>(type, first, bytes);
    default: return Finiteness::kFinite;
  }
}

}  // namespace fmha::sim
