#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace fmha {

/// How a tensor's elements are stored.
struct NumberFormat {
  std::string_view name;
  int bits;
  int block_size = 1;                   ///< so many elements share a scale
  const NumberFormat* scale = nullptr;  ///< the format of those scales, which are a tensor of their own

  constexpr int64_t bytes_of(int64_t elements) const { return elements / 8 * bits + (elements % 8 * bits + 7) / 8; }
};

/// The formats that attention computes in. `kFp8` is e4m3, which has no infinity.
enum class DType : uint8_t { kBf16, kFp16, kFp8, kFp32 };

inline constexpr auto kDTypeFormats =
    std::to_array<NumberFormat>({{"bf16", 16}, {"fp16", 16}, {"fp8", 8}, {"fp32", 32}});
inline constexpr NumberFormat kInt32Format{"i32", 32};

/// Repeated, this byte is a NaN in every DType, and not the NaN that arithmetic makes.
inline constexpr std::byte kPoison{0xff};

constexpr const NumberFormat& format_of(DType dtype) { return kDTypeFormats[static_cast<size_t>(dtype)]; }

constexpr int element_bytes(DType dtype) { return format_of(dtype).bits / 8; }

constexpr std::string_view name_of(DType dtype) {
  return static_cast<size_t>(dtype) < kDTypeFormats.size() ? format_of(dtype).name : "";
}

}  // namespace fmha
