#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace fmha {

/// The arguments of cuTensorMapEncodeTiled, less the address. Enumerators have the driver's values.
struct TensorMapShape {
  enum class Element : uint8_t { kU8, kU16, kU32, kS32, kU64, kS64, kFp16, kFp32, kFp64, kBf16 };
  enum class Swizzle : uint8_t { kNone, k32B, k64B, k128B };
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
};

/// An encoded map. Only the device that made it can read it.
struct alignas(64) TensorMapBytes {
  std::array<std::byte, 128> bytes;
};

}  // namespace fmha
