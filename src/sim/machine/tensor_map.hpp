#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "device/arch.hpp"
#include "device/tensor_map.hpp"

namespace fmha::sim {

/// What the hardware's 128 bytes say. The CuTe DSL writes those bytes itself, so the simulator keeps the same format.
struct TensorMap {
  static constexpr size_t kMaxRank = 5;

  /// What `tensormap.replace` can write.
  enum class Field : uint8_t {
    kAddress,
    kLastDimension,
    kBox,
    kSize,
    kStride,
    kElementStride,
    kElement,
    kInterleave,
    kSwizzle,
    kSwizzleAtom,
    kFill,
  };

  uint64_t base = 0;
  std::array<uint64_t, kMaxRank - 1> strides_bytes{};
  std::array<uint64_t, kMaxRank> sizes{};
  std::array<uint32_t, kMaxRank> box{};
  std::array<uint32_t, kMaxRank> element_strides{};
  uint8_t last_dimension = 0;
  TensorMapShape::Element element{};
  TensorMapShape::Swizzle swizzle{};
  TensorMapShape::Interleave interleave{};
  bool fill_with_nan = false;
  bool is_im2col = false;
  /// Bit 85, which the driver sets for a tensor that it takes to have 128 KiB or more.
  bool reaches_past_base = false;

  /// What cuTensorMapEncodeTiled gives on this architecture. Throws InputError where that would fail.
  static TensorMapBytes encode(const TensorMapShape& shape, uint64_t base, const ArchSpec& arch);
  /// Of any bytes: ask `broken_rule` before using the result.
  static TensorMap decode(const TensorMapBytes& bytes);
  /// `value` is as PTX gives it. Returns false if the field cannot hold it.
  static bool replace(TensorMapBytes& bytes, Field field, size_t dimension, uint64_t value);

  size_t rank() const { return last_dimension + size_t{1}; }
  /// In global memory.
  uint32_t element_bits() const;
  /// Whether each 16 elements of 4 or 6 bits take 16 bytes of shared memory.
  bool is_padded() const { return element >= TensorMapShape::Element::kU4Padded; }
  /// 16 stands for no swizzle.
  uint32_t swizzle_bytes() const;
  /// Of a row of the box, in shared memory.
  uint32_t row_bytes() const;
  /// How many elements a copy takes along a dimension.
  uint32_t extent(size_t dimension) const;

  /// The first rule of tensor maps that this one breaks.
  std::optional<std::string> broken_rule() const;
  /// What a legal map has that the simulator cannot copy with.
  std::optional<std::string_view> unmodelled_feature() const;
};

}  // namespace fmha::sim
