// The rules of tensor maps. tensor_map_format.cpp has their bits.
#include "sim/machine/tensor_map.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/math.hpp"

namespace fmha::sim {
namespace {

using Element = TensorMapShape::Element;
using Interleave = TensorMapShape::Interleave;
using Swizzle = TensorMapShape::Swizzle;

constexpr uint64_t kAlignment = 16;
constexpr uint64_t kMaxSize = uint64_t{1} << 32;
constexpr uint64_t kStrideLimit = uint64_t{1} << 40;
constexpr uint64_t kAddressLimit = uint64_t{1} << 57;
constexpr uint32_t kLargestBox = TensorMapShape::kLargestBox;
constexpr uint32_t kMaxElementStride = 8;
constexpr uint32_t kPaddedRow = 128;

uint64_t alignment_of(const TensorMap& map) {
  return map.interleave == Interleave::k32B || map.is_padded() ? 2 * kAlignment : kAlignment;
}

std::optional<std::string> broken_rule_of_dimension(const TensorMap& map, size_t i) {
  if (map.sizes[i] == 0 || map.sizes[i] > kMaxSize)
    return fmt::format("dimension {} has size {}; it must be 1 to 2^32", i, map.sizes[i]);
  if (map.box[i] == 0 || map.box[i] > kLargestBox)
    return fmt::format("the box is {} along dimension {}; it must be 1 to {}", map.box[i], i, kLargestBox);
  if (map.element_strides[i] == 0 || map.element_strides[i] > kMaxElementStride)
    return fmt::format("the element stride of dimension {} must be 1 to {}", i, kMaxElementStride);
  if (i > 0 && (map.strides_bytes[i - 1] % alignment_of(map) != 0 || map.strides_bytes[i - 1] >= kStrideLimit))
    return fmt::format("dimension {} has a stride of {} bytes; it must be a multiple of {} below 2^40", i,
                       map.strides_bytes[i - 1], alignment_of(map));
  return std::nullopt;
}

std::optional<std::string> broken_rule_of_packed_type(const TensorMap& map) {
  if (map.element == Element::kU4 && map.sizes[0] % 2 != 0) return "a row of 4-bit elements must have an even length";
  if (!map.is_padded()) return std::nullopt;
  if (map.sizes[0] % kPaddedRow != 0 || map.box[0] != kPaddedRow)
    return fmt::format("with padded 4- or 6-bit elements, a row of the box has {0} and the tensor's a multiple of {0}",
                       kPaddedRow);
  const bool has_six_bits = map.element == Element::kU6Padded;
  if (has_six_bits && map.interleave != Interleave::kNone) return "6-bit elements cannot be interleaved";
  if (map.swizzle != Swizzle::kNone && map.swizzle != Swizzle::k128B && map.swizzle != Swizzle::k128BAtom32B &&
      (map.swizzle != Swizzle::k128BAtom64B || !has_six_bits))
    return "padded 4- or 6-bit elements cannot have this swizzle";
  return std::nullopt;
}

}  // namespace

uint32_t TensorMap::element_bits() const {
  constexpr std::array<uint32_t, 16> kBits{8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 4, 6};
  return element <= Element::kU6Padded ? kBits[static_cast<size_t>(element)] : 0;
}

uint32_t TensorMap::swizzle_bytes() const { return 16U << static_cast<int>(std::min(swizzle, Swizzle::k128B)); }

uint32_t TensorMap::row_bytes() const { return is_padded() ? box[0] : box[0] * element_bits() / 8; }

uint32_t TensorMap::extent(size_t dimension) const {
  return dimension == 0 ? box[0] : ceil_div(box[dimension], element_strides[dimension]);
}

std::optional<std::string> TensorMap::broken_rule() const {
  if (base == 0 || base >= kAddressLimit || rank() > kMaxRank || element_bits() == 0 ||
      swizzle > Swizzle::k128BAtom64B || interleave > Interleave::k32B)
    return "these bytes are not an encoded tensor map";
  if (base % alignment_of(*this) != 0)
    return fmt::format("the tensor's address must be aligned to {} bytes", alignment_of(*this));
  for (size_t i = 0; i < rank(); ++i)
    if (auto rule = broken_rule_of_dimension(*this, i)) return rule;
  if (interleave != Interleave::kNone && rank() < 3) return "an interleaved tensor has 3 dimensions or more";
  if (row_bytes() % kAlignment != 0 || (element == Element::kU4 && box[0] % 2 != 0))
    return fmt::format("a row of the box has {} bytes; it must be a multiple of {}", row_bytes(), kAlignment);
  if (interleave == Interleave::kNone && swizzle != Swizzle::kNone && row_bytes() > swizzle_bytes())
    return fmt::format("a row of the box has {} bytes, more than its swizzle of {}", row_bytes(), swizzle_bytes());
  if (fill_with_nan && (element < Element::kFp16 || element >= Element::kU4))
    return "only floating-point elements can be filled with NaN";
  return broken_rule_of_packed_type(*this);
}

std::optional<std::string_view> TensorMap::unmodelled_feature() const {
  if (is_im2col) return "the im2col mode";
  if (interleave != Interleave::kNone) return "an interleaved layout";
  if (swizzle > Swizzle::k128BAtom32B) return "a swizzle in flipped or 64-byte units";
  return std::nullopt;
}

}  // namespace fmha::sim
