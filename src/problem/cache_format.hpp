#pragma once

#include <cstdint>
#include <string_view>

#include "core/dtype.hpp"

namespace fmha {

/// How K and V are stored: as plain elements, as codes beside tensors of scales, or packed with their scales.
enum class CacheFormat : uint8_t {
  kBf16,
  kFp16,
  kFp8,
  kMxfp8,
  kNvfp4,
  kDeepSeekV32,
  kDeepSeekV4,
  kDeepSeekV41,
  kDeepSeekV41Fp4
};

constexpr std::string_view name_of(CacheFormat format) {
  switch (format) {
    case CacheFormat::kBf16: return name_of(DType::kBf16);
    case CacheFormat::kFp16: return name_of(DType::kFp16);
    case CacheFormat::kFp8: return name_of(DType::kFp8);
    case CacheFormat::kMxfp8: return "mxfp8";
    case CacheFormat::kNvfp4: return "nvfp4";
    case CacheFormat::kDeepSeekV32: return "deepseek-v3.2";
    case CacheFormat::kDeepSeekV4: return "deepseek-v4";
    case CacheFormat::kDeepSeekV41: return "deepseek-v4.1";
    case CacheFormat::kDeepSeekV41Fp4: return "deepseek-v4.1-fp4";
  }
  return "";
}

/// One of DeepSeek's: packed_cache.hpp.
constexpr bool is_packed(CacheFormat format) { return format >= CacheFormat::kDeepSeekV32; }

constexpr CacheFormat plain_format(DType dtype) {
  return dtype == DType::kFp8 ? CacheFormat::kFp8 : dtype == DType::kFp16 ? CacheFormat::kFp16 : CacheFormat::kBf16;
}

/// How Q is stored, and K and V unless they have a format of their own. Each is the CacheFormat of its number.
enum class InputFormat : uint8_t { kBf16, kFp16, kFp8, kMxfp8 };

constexpr std::string_view name_of(InputFormat format) {
  return format <= InputFormat::kMxfp8 ? name_of(static_cast<CacheFormat>(format)) : "";
}

}  // namespace fmha
