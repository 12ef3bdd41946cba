#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace fmha {

/// The arguments of cuTensorMapEncodeTiled, less the address. Enumerators have the driver's values.
struct TensorMapShape {
  enum class Element : uint8_t {
    kU8,
    kU16,
    kU32,
    kS32,
    kU64,
    kS64,
    kFp16,
    kFp32,
    kFp64,
    kBf16,
    kFp32Ftz,
    kTf32,
    kTf32Ftz,
    kU4,        ///< packed in shared memory too
    kU4Padded,  ///< in shared memory, each 16 elements take 16 bytes
    kU6Padded,
  };
  enum class Interleave : uint8_t { kNone, k16B, k32B };
  enum class Swizzle : uint8_t { kNone, k32B, k64B, k128B, k128BAtom32B, k128BAtom32BFlip8B, k128BAtom64B };
  enum class L2Promotion : uint8_t { kNone, k64B, k128B, k256B };

  static constexpr int kLargestBox = 256;  ///< along any dimension

  Element element = Element::kBf16;
  std::vector<uint64_t> sizes;            ///< dimension 0 is innermost and contiguous
  std::vector<uint64_t> strides_bytes;    ///< of dimensions 1 and up
  std::vector<uint32_t> box;              ///< the elements that one copy moves, in each dimension
  std::vector<uint32_t> element_strides;  ///< all 1 if empty
  Swizzle swizzle = Swizzle::kNone;
  L2Promotion l2_promotion = L2Promotion::k128B;
  bool fill_with_nan = false;  ///< what a load gives outside the tensor, in place of zero
  Interleave interleave = Interleave::kNone;
};

/// How far from its base a load may read, where the driver has set bit 85 of the map.
inline constexpr int64_t kTensorMapReachBytes = 128 << 10;

/// An encoded map, in the hardware's format.
struct alignas(64) TensorMapBytes {
  std::array<std::byte, 128> bytes;
};

}  // namespace fmha
