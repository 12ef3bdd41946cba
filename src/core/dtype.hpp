#pragma once

#include <cstdint>
#include <string_view>

namespace fmha {

/// `kFp8` is e4m3, which has no infinity.
enum class DType : uint8_t { kBf16, kFp16, kFp8, kFp32 };

constexpr int element_bytes(DType dtype) { return dtype == DType::kFp32 ? 4 : dtype == DType::kFp8 ? 1 : 2; }

constexpr std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::kBf16: return "bf16";
    case DType::kFp16: return "fp16";
    case DType::kFp8: return "fp8";
    case DType::kFp32: return "fp32";
  }
  return "";
}

}  // namespace fmha
