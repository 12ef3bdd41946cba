#pragma once

#include "abi/calibration.hpp"
#include "ptx/memory.cuh"
#include "ptx/warp.cuh"

#define FMHA_MICROBENCHMARK(name) \
  extern "C" __global__ void __launch_bounds__(512, 1) name(const __grid_constant__ CalibrationParams params)

namespace fmha {

/// Keeps the compiler from dropping the work that led to `value`.
FMHA_DEVICE void keep(const CalibrationParams& params, float value) {
  if (__float_as_uint(value) == 0x12345678 + params.zero) store_global(params.results + 16, value);
}

template <int kUnroll, class Step>
FMHA_DEVICE void repeat(const CalibrationParams& params, Step step) {
#pragma unroll 1
  for (u32 i = 0; i < params.repeats; i += kUnroll) {
#pragma unroll
    for (int j = 0; j < kUnroll; ++j) step(i + j);
  }
}

/// Adds the cycles of its own life to the first counter, and one to the second. They give the clock under this load.
struct CycleCounter {
  const CalibrationParams& params;
  long long start = clock64();

  FMHA_DEVICE ~CycleCounter() {
    if (blockIdx.x != 0 || threadIdx.x != 0) return;
    auto* counters = reinterpret_cast<unsigned long long*>(params.results);
    atomicAdd(counters, clock64() - start);
    atomicAdd(counters + 1, 1);
  }
};

/// Fills the first `bytes` of shared memory with the random data, which draws the power that real data does.
FMHA_DEVICE void fill_shared(const CalibrationParams& params, u32 bytes) {
  for (u32 at = threadIdx.x * 16; at < bytes; at += blockDim.x * 16)
    store_shared(dynamic_shared_memory() + at, load_constant_words(params.data + at));
}

}  // namespace fmha
