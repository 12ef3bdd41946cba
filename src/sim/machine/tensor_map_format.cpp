// The bits of a tensor map. NVIDIA does not document them. They are those that an H100's driver writes, which a test
// compares; Blackwell's types and swizzles are placed where ptxas puts them for `tensormap.replace`.
#include <algorithm>
#include <bit>

#include "core/error.hpp"
#include "sim/machine/address_map.hpp"
#include "sim/machine/tensor_map.hpp"

namespace fmha::sim {
namespace {

using MapWords = std::array<uint64_t, sizeof(TensorMapBytes) / sizeof(uint64_t)>;

/// A field, which never spans two 64-bit words.
struct MapBits {
  size_t first;
  size_t width;

  /// Of an array of such fields.
  constexpr MapBits operator[](size_t index) const { return {first + index * width, width}; }
  uint64_t mask() const { return ~uint64_t{0} >> (64 - width); }
  uint64_t of(const MapWords& words) const { return words[first / 64] >> first % 64 & mask(); }
  /// Returns whether the value fitted.
  bool set(MapWords& words, uint64_t value) const {
    words[first / 64] = (words[first / 64] & ~(mask() << first % 64)) | (value & mask()) << first % 64;
    return value <= mask();
  }
};

namespace map_bits {
constexpr MapBits kAddress{0, 64};
constexpr MapBits kIm2col{64, 1};
constexpr MapBits kLastDimension{68, 3};
constexpr MapBits kElement{71, 4};
constexpr MapBits kInterleave{75, 2};
constexpr MapBits kSwizzle{77, 2};
constexpr MapBits kNanFill{79, 1};
constexpr MapBits kTf32{80, 1};
constexpr MapBits kL2Promotion{81, 2};
constexpr MapBits kSwizzleAtom{83, 2};
constexpr MapBits kIsLarge{85, 1};
constexpr MapBits kStrideLow{96, 32};  // in units of 16 bytes
constexpr MapBits kStrideHigh{224, 4};
constexpr MapBits kSize{256, 32};  // this and the next two hold one less than the value
constexpr MapBits kElementStride{416, 3};
constexpr MapBits kBox{440, 8};
constexpr MapBits kBoxBytes{512, 32};  // the driver adds these two, and the CuTe DSL leaves them out
constexpr MapBits kSwizzlePeriod{576, 32};
}  // namespace map_bits

constexpr uint64_t kStrideUnit = 16;
constexpr uint64_t kLargeTensorBytes = 128 << 10;
constexpr auto kWidestSwizzle = static_cast<uint64_t>(TensorMapShape::Swizzle::k128B);

/// Indexed by the driver's number of a type. TF32 is the code of a float, with a bit of its own.
constexpr std::array<uint8_t, 16> kHardwareTypes{0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 7, 8, 11, 12, 13};
/// The driver's number of each of PTX's types.
constexpr std::array<uint8_t, 16> kTypesOfPtx{0, 1, 2, 3, 4, 5, 6, 7, 10, 8, 9, 11, 12, 13, 14, 15};

void set_element(MapWords& words, TensorMapShape::Element element) {
  using enum TensorMapShape::Element;
  map_bits::kElement.set(words, kHardwareTypes[static_cast<size_t>(element)]);
  map_bits::kTf32.set(words, element == kTf32 || element == kTf32Ftz ? 1 : 0);
}

TensorMapShape::Element element_in(const MapWords& words) {
  using enum TensorMapShape::Element;
  const auto element = static_cast<TensorMapShape::Element>(
      std::ranges::find(kHardwareTypes, map_bits::kElement.of(words)) - kHardwareTypes.begin());
  if (map_bits::kTf32.of(words) == 0) return element;
  return element == kFp32 ? kTf32 : element == kFp32Ftz ? kTf32Ftz : element;
}

bool set_stride(MapWords& words, size_t index, uint64_t bytes) {
  map_bits::kStrideLow[index].set(words, bytes / kStrideUnit);
  return map_bits::kStrideHigh[index].set(words, bytes / kStrideUnit >> 32) && bytes % kStrideUnit == 0;
}

/// The driver rounds down here, though a copy rounds up.
uint64_t box_bytes(const TensorMap& map) {
  uint64_t bits = map.is_padded() ? 8 : map.element_bits();
  for (size_t i = 0; i < map.rank(); ++i) bits *= map.box[i] / map.element_strides[i];
  return bits / 8;
}

/// An H100's driver never sets the bit. For Blackwell this follows the known issues of driver 595.71.05, by which the
/// bit is wrong for a tensor that is not dense: so the driver goes by the sizes, and not by the strides.
bool is_large(const TensorMap& map, const ArchSpec& arch) {
  if (!arch.has_sm100_ptx) return false;
  uint64_t bits = map.element_bits();
  for (size_t i = 0; i < map.rank(); ++i) bits = std::min(bits * map.sizes[i], 8 * kLargeTensorBytes);
  return bits == 8 * kLargeTensorBytes;
}

TensorMap checked_map(const TensorMapShape& shape, uint64_t base, const ArchSpec& arch) {
  const size_t rank = shape.sizes.size();
  if (rank == 0 || rank > TensorMap::kMaxRank)
    throw InputError("a tensor map has 1 to {} dimensions, not {}", TensorMap::kMaxRank, rank);
  if (shape.box.size() != rank || shape.strides_bytes.size() != rank - 1 ||
      (!shape.element_strides.empty() && shape.element_strides.size() != rank))
    throw InputError("a tensor map of {} dimensions needs {} box sides and {} strides", rank, rank, rank - 1);
  const bool needs_blackwell =
      shape.element >= TensorMapShape::Element::kU4 || shape.swizzle > TensorMapShape::Swizzle::k128B;
  if (needs_blackwell && !arch.has_sm100_ptx)
    throw InputError("bad tensor map: 4- and 6-bit elements, and swizzles in units over 16 bytes, need sm_100");

  constexpr uint64_t kAnyAlignedAddress = 256;
  TensorMap map{.base = base != 0 ? base : kAnyAlignedAddress,  // a kernel may replace a null one
                .last_dimension = static_cast<uint8_t>(rank - 1),
                .element = shape.element,
                .swizzle = shape.swizzle,
                .interleave = shape.interleave,
                .fill_with_nan = shape.fill_with_nan};
  std::ranges::copy(shape.sizes, map.sizes.begin());
  std::ranges::copy(shape.strides_bytes, map.strides_bytes.begin());
  std::ranges::copy(shape.box, map.box.begin());
  map.element_strides.fill(1);
  std::ranges::copy(shape.element_strides, map.element_strides.begin());
  if (const auto rule = map.broken_rule()) throw InputError("bad tensor map: {}", *rule);
  const uint64_t shared_bytes = arch.shared_bytes_per_cta + address_map::kReservedSharedBytes;
  if (box_bytes(map) > shared_bytes)
    throw InputError("bad tensor map: the box has {} bytes, more than an SM's shared memory", box_bytes(map));
  return map;
}

}  // namespace

TensorMapBytes TensorMap::encode(const TensorMapShape& shape, uint64_t base, const ArchSpec& arch) {
  const TensorMap map = checked_map(shape, base, arch);
  const auto swizzle = static_cast<uint64_t>(map.swizzle);
  MapWords words{};
  map_bits::kAddress.set(words, base);
  map_bits::kLastDimension.set(words, map.last_dimension);
  set_element(words, map.element);
  map_bits::kInterleave.set(words, static_cast<uint64_t>(map.interleave));
  map_bits::kSwizzle.set(words, std::min(swizzle, kWidestSwizzle));
  map_bits::kSwizzleAtom.set(words, swizzle - std::min(swizzle, kWidestSwizzle));
  map_bits::kNanFill.set(words, map.fill_with_nan ? 1 : 0);
  map_bits::kL2Promotion.set(words, static_cast<uint64_t>(shape.l2_promotion));
  map_bits::kIsLarge.set(words, is_large(map, arch) ? 1 : 0);
  map_bits::kBoxBytes.set(words, box_bytes(map));
  map_bits::kSwizzlePeriod.set(words, swizzle == 0 ? map.swizzle_bytes() : 8 * map.swizzle_bytes());
  for (size_t i = 0; i < map.rank(); ++i) {
    if (i > 0) set_stride(words, i - 1, map.strides_bytes[i - 1]);
    map_bits::kSize[i].set(words, map.sizes[i] - 1);
    map_bits::kElementStride[i].set(words, map.element_strides[i] - 1);
    map_bits::kBox[i].set(words, map.box[i] - 1);
  }
  return std::bit_cast<TensorMapBytes>(words);
}

TensorMap TensorMap::decode(const TensorMapBytes& bytes) {
  const auto words = std::bit_cast<MapWords>(bytes);
  const uint64_t width = map_bits::kSwizzle.of(words);
  const uint64_t atom = width == kWidestSwizzle ? map_bits::kSwizzleAtom.of(words) : 0;
  TensorMap map{.base = map_bits::kAddress.of(words),
                .last_dimension = static_cast<uint8_t>(map_bits::kLastDimension.of(words)),
                .element = element_in(words),
                .swizzle = static_cast<TensorMapShape::Swizzle>(width + atom),
                .interleave = static_cast<TensorMapShape::Interleave>(map_bits::kInterleave.of(words)),
                .fill_with_nan = map_bits::kNanFill.of(words) != 0,
                .is_im2col = map_bits::kIm2col.of(words) != 0,
                .reaches_past_base = map_bits::kIsLarge.of(words) != 0};
  for (size_t i = 0; i < kMaxRank; ++i) {
    map.sizes[i] = map_bits::kSize[i].of(words) + 1;
    map.element_strides[i] = static_cast<uint32_t>(map_bits::kElementStride[i].of(words) + 1);
    map.box[i] = static_cast<uint32_t>(map_bits::kBox[i].of(words) + 1);
  }
  for (size_t i = 0; i < map.strides_bytes.size(); ++i)
    map.strides_bytes[i] = (map_bits::kStrideHigh[i].of(words) << 32 | map_bits::kStrideLow[i].of(words)) * kStrideUnit;
  return map;
}

bool TensorMap::replace(TensorMapBytes& bytes, Field field, size_t dimension, uint64_t value) {
  auto words = std::bit_cast<MapWords>(bytes);
  bool fits = true;
  switch (field) {
    case Field::kAddress: map_bits::kAddress.set(words, value); break;
    case Field::kLastDimension: fits = map_bits::kLastDimension.set(words, value); break;
    case Field::kBox: fits = map_bits::kBox[dimension].set(words, value - 1); break;
    // Grouped GEMMs write a size of 0 for an empty group, whose map they then do not use.
    case Field::kSize: map_bits::kSize[dimension].set(words, value - 1); break;
    case Field::kStride: fits = set_stride(words, dimension, value); break;
    case Field::kElementStride: fits = map_bits::kElementStride[dimension].set(words, value - 1); break;
    case Field::kElement:
      fits = value < kTypesOfPtx.size();
      if (fits) set_element(words, static_cast<TensorMapShape::Element>(kTypesOfPtx[value]));
      break;
    case Field::kInterleave: fits = map_bits::kInterleave.set(words, value); break;
    case Field::kSwizzle: fits = map_bits::kSwizzle.set(words, value); break;
    case Field::kSwizzleAtom: fits = map_bits::kSwizzleAtom.set(words, value); break;
    case Field::kFill: fits = map_bits::kNanFill.set(words, value); break;
  }
  bytes = std::bit_cast<TensorMapBytes>(words);
  return fits;
}

}  // namespace fmha::sim
