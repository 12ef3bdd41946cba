#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/dtype.hpp"

namespace fmha {

struct Precision {
  double unit_roundoff;  ///< the largest relative error of rounding a normal number
  double smallest_normal;
};

constexpr Precision precision_of(DType dtype) {
  switch (dtype) {
    case DType::kBf16: return {0x1p-8, 0x1p-126};
    case DType::kFp16: return {0x1p-11, 0x1p-14};
    case DType::kFp8: return {0x1p-4, 0x1p-6};
    case DType::kFp32: break;
  }
  return {0x1p-24, 0x1p-126};
}

constexpr float kFp8Largest = 448;

/// The bits of the nearest value, ties to even. Too large a value becomes infinite, or in fp8 the largest there is.
uint32_t encode(float value, DType dtype);
float decode(uint32_t bits, DType dtype);
inline float round_to(float value, DType dtype) { return decode(encode(value, dtype), dtype); }

/// Widens `to.size()` packed elements.
void decode(const std::byte* from, DType dtype, std::span<float> to);
void decode(const std::byte* from, DType dtype, std::span<double> to);

}  // namespace fmha
