#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "device/tensor_map.hpp"
#include "sim/ptx/types.hpp"

namespace fmha::sim {

/// What some bits are known to stand for. Integers count as unknown, since kernels move any data as integers.
enum class ValueType : uint8_t { kUnknown, kFp32, kFp16, kBf16, kFp8E4m3, kFp8E5m2 };

/// Empty for the unknown type.
std::string_view name_of(ValueType type);
/// 0 for the unknown type.
uint32_t bytes_of(ValueType type);
/// A `.tf32` is an f32, and a packed type is that of its elements.
ValueType value_type_of(const Type& type);
ValueType value_type_of(TensorMapShape::Element element);
/// The value that starts at `bytes`. The type must be known.
float decode_value(ValueType type, const void* bytes);

/// Ordered by how bad a value is.
enum class Finiteness : uint8_t { kFinite, kMinusInfinity, kPlusInfinity, kNan };

/// The worst of the values in some bytes. Bytes of the unknown type are finite.
Finiteness finiteness_of(ValueType type, const void* data, uint32_t bytes);

}  // namespace fmha::sim
