#pragma once

#include "conformance/abi.hpp"

namespace fmha::conformance {

/// Puts accumulators so near the two ends of `.s32` that some sums of byte products overflow.
template <int kCount>
__device__ __forceinline__ void start_near_limits(u32 (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    sums[i] = i % 2 == 0 ? 0x7fff'ffff - 100 * threadIdx.x : 0x8000'0000 + 100 * threadIdx.x;
}

}  // namespace fmha::conformance
