#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "device/tensor_map.hpp"

namespace fmha::sim {

/// The simulator's own encoding of a tensor map. A map of zeros can be filled in by `tensormap.replace`.
struct TensorMap {
  static constexpr size_t kMaxRank = 5;
  /// sm_100's 128-byte swizzle in units of 32 bytes.
  static constexpr auto kSwizzleOf32ByteUnits = TensorMapShape::Swizzle{4};

  uint64_t base = 0;
  uint64_t reserved = 0;  ///< CUTLASS edits a bit of this word, to work around a driver
  std::array<uint64_t, kMaxRank - 1> strides_bytes{};
  std::array<uint64_t, kMaxRank> sizes{};
  std::array<uint32_t, kMaxRank> box{};
  std::array<uint8_t, kMaxRank> element_strides{};
  uint8_t last_dimension = 0;
  TensorMapShape::Element element{};
  TensorMapShape::Swizzle swizzle{};
  uint8_t fill_with_nan = 0;
  uint8_t interleave = 0;

  /// Throws InputError where cuTensorMapEncodeTiled would fail.
  static TensorMapBytes encode(const TensorMapShape& shape, uint64_t base);

  size_t rank() const { return last_dimension + size_t{1}; }
  uint32_t element_bytes() const;
  /// 16 stands for no swizzle.
  uint32_t swizzle_bytes() const { return swizzle == kSwizzleOf32ByteUnits ? 128 : 16U << static_cast<int>(swizzle); }
  uint32_t row_bytes() const { return box[0] * element_bytes(); }
  /// How many elements a copy takes along a dimension.
  uint32_t extent(size_t dimension) const;

  /// The first rule of tensor maps that this one breaks.
  std::optional<std::string> broken_rule() const;
};
static_assert(sizeof(TensorMap) <= sizeof(TensorMapBytes));

}  // namespace fmha::sim
