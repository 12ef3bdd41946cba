#include "sim/machine/tensor_map.hpp"

#include <algorithm>
#include <cstring>

#include "core/error.hpp"
#include "core/math.hpp"

namespace fmha::sim {
namespace {

using Element = TensorMapShape::Element;

constexpr uint64_t kAlignment = 16;
constexpr uint64_t kMaxSize = uint64_t{1} << 32;
constexpr uint64_t kStrideLimit = uint64_t{1} << 40;
constexpr uint32_t kLargestBox = TensorMapShape::kLargestBox;
constexpr uint32_t kMaxElementStride = 8;

std::optional<std::string> broken_rule_of_dimension(const TensorMap& map, size_t i) {
  if (map.sizes[i] == 0 || map.sizes[i] > kMaxSize)
    return fmt::format("dimension {} has size {}; it must be 1 to 2^32", i, map.sizes[i]);
  if (map.box[i] == 0 || map.box[i] > kLargestBox)
    return fmt::format("the box is {} along dimension {}; it must be 1 to {}", map.box[i], i, kLargestBox);
  if (map.element_strides[i] == 0 || map.element_strides[i] > kMaxElementStride)
    return fmt::format("the element stride of dimension {} must be 1 to {}", i, kMaxElementStride);
  if (i > 0 && (map.strides_bytes[i - 1] % kAlignment != 0 || map.strides_bytes[i - 1] >= kStrideLimit))
    return fmt::format("dimension {} has a stride of {} bytes; it must be a multiple of {} below 2^40", i,
                       map.strides_bytes[i - 1], kAlignment);
  return std::nullopt;
}

}  // namespace

uint32_t TensorMap::element_bytes() const {
  switch (element) {
    case Element::kU8: return 1;
    case Element::kU16:
    case Element::kFp16:
    case Element::kBf16: return 2;
    case Element::kU32:
    case Element::kS32:
    case Element::kFp32: return 4;
    case Element::kU64:
    case Element::kS64:
    case Element::kFp64: return 8;
  }
  return 0;
}

uint32_t TensorMap::extent(size_t dimension) const {
  return dimension == 0 ? box[0] : ceil_div(box[dimension], uint32_t{element_strides[dimension]});
}

std::optional<std::string> TensorMap::broken_rule() const {
  if (base == 0 || rank() > kMaxRank || element_bytes() == 0 || swizzle > kSwizzleOf32ByteUnits)
    return "these bytes are not an encoded tensor map";
  if (interleave != 0) return "interleaved layouts are not modelled";
  if (base % kAlignment != 0) return fmt::format("the tensor's address must be aligned to {} bytes", kAlignment);
  for (size_t i = 0; i < rank(); ++i)
    if (auto rule = broken_rule_of_dimension(*this, i)) return rule;
  if (row_bytes() % kAlignment != 0)
    return fmt::format("a row of the box has {} bytes; it must be a multiple of {}", row_bytes(), kAlignment);
  if (swizzle != TensorMapShape::Swizzle::kNone && row_bytes() > swizzle_bytes())
    return fmt::format("a row of the box has {} bytes, more than its swizzle of {}", row_bytes(), swizzle_bytes());
  if (fill_with_nan != 0 && element < Element::kFp16) return "only floating-point elements can be filled with NaN";
  return std::nullopt;
}

TensorMapBytes TensorMap::encode(const TensorMapShape& shape, uint64_t base) {
  const size_t rank = shape.sizes.size();
  if (rank == 0 || rank > kMaxRank) throw InputError("a tensor map has 1 to {} dimensions, not {}", kMaxRank, rank);
  if (shape.box.size() != rank || shape.strides_bytes.size() != rank - 1 ||
      (!shape.element_strides.empty() && shape.element_strides.size() != rank))
    throw InputError("a tensor map of {} dimensions needs {} box sides and {} strides", rank, rank, rank - 1);

  TensorMap map{.base = base,
                .last_dimension = static_cast<uint8_t>(rank - 1),
                .element = shape.element,
                .swizzle = shape.swizzle,
                .fill_with_nan = static_cast<uint8_t>(shape.fill_with_nan)};
  std::ranges::copy(shape.sizes, map.sizes.begin());
  std::ranges::copy(shape.strides_bytes, map.strides_bytes.begin());
  std::ranges::copy(shape.box, map.box.begin());
  map.element_strides.fill(1);
  std::ranges::transform(shape.element_strides, map.element_strides.begin(),
                         [](uint32_t stride) { return static_cast<uint8_t>(std::min(stride, kMaxElementStride + 1)); });
  if (const auto rule = map.broken_rule()) throw InputError("bad tensor map: {}", *rule);

  TensorMapBytes encoded{};
  std::memcpy(encoded.bytes.data(), &map, sizeof map);
  return encoded;
}

}  // namespace fmha::sim
