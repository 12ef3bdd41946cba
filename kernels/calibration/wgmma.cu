// Hopper's tensor cores: alone, beside other work, and as the load that lowers the clock.
#include "calibration/common.cuh"
#include "ptx/math.cuh"
#include "ptx/wgmma.cuh"

using namespace fmha;

constexpr u32 kOperandBytes = 96 << 10;

/// Each repeat is `kBatch` MMAs and a wait for them, and then a pause of `pause` dependent instructions.
template <int kColumns, bool kIsAShared, int kBatch, Element kElement = Element::kBf16>
FMHA_DEVICE void run_batches(const CalibrationParams& params, u32 pause = 0) {
  Registers<Words4, 4> a;
#pragma unroll
  for (int i = 0; i < 4; ++i) a[i] = load_constant_words(params.data + 16 * (threadIdx.x + i * blockDim.x));
  const MatrixDescriptor shared_a = MatrixDescriptor::k_major(dynamic_shared_memory() + (64 << 10));
  const MatrixDescriptor b = MatrixDescriptor::k_major(dynamic_shared_memory());
  Registers<float, kColumns / 2> d{};
  float idle = __uint_as_float(params.zero);
  repeat<1>(params, [&](u32) {
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const u32 offset = i % 4 * 32 + i / 4 % 2 * kColumns * 128;
      if constexpr (kIsAShared)
        wgmma<kElement, Major::kK>(d, shared_a.advanced(i % 4 * 32), b.advanced(offset), i > 0);
      else
        wgmma<kElement, Major::kK>(d, a[i % 4], b.advanced(offset), i > 0);
    }
    wgmma_commit();
    wgmma_wait<0>(d);
#pragma unroll 1
    for (u32 i = 0; i < pause; ++i) idle = ex2(idle);
  });
  keep(params, d[0] + idle);
}

FMHA_DEVICE void prepare_operands(const CalibrationParams& params) {
  fill_shared(params, kOperandBytes);
  fence_proxy_async();
  __syncthreads();
}

#define FMHA_BATCHES(name, ...)                                                                                 \
  extern "C" __global__ void __launch_bounds__(256, 1) name(const __grid_constant__ CalibrationParams params) { \
    const CycleCounter counter{params};                                                                         \
    prepare_operands(params);                                                                                   \
    run_batches<__VA_ARGS__>(params, params.depth);                                                             \
  }

FMHA_BATCHES(one_shared_mma, 128, true, 1)
FMHA_BATCHES(one_register_mma, 128, false, 1)
FMHA_BATCHES(shared_mmas, 128, true, 8)
FMHA_BATCHES(register_mmas, 128, false, 8)
FMHA_BATCHES(wide_mmas, 256, true, 8)
FMHA_BATCHES(narrow_shared_mmas, 64, true, 16)
FMHA_BATCHES(tiny_register_mmas, 32, false, 16)
FMHA_BATCHES(fp8_mmas, 128, true, 8, Element::kE4m3)

/// Two warpgroups keep the tensor cores full, and a third does `span` steps of something else.
template <bool kIsAShared, class Step>
FMHA_DEVICE void run_beside_mmas(const CalibrationParams& params, Step step) {
  prepare_operands(params);
  if (warp_index() < 2 * kWarpgroupWarps) return run_batches<128, kIsAShared, 8>(params);
  Registers<float, 32> values;
#pragma unroll
  for (int i = 0; i < 32; ++i) values[i] = __uint_as_float(threadIdx.x + i + params.zero);
#pragma unroll 1
  for (u32 i = 0; i < params.span; ++i) {
#pragma unroll
    for (int j = 0; j < 128; ++j) values[j % 32] = step(values[j % 32], values[(j + 7) % 32], j);
  }
#pragma unroll
  for (int i = 0; i < 32; ++i) keep(params, values[i]);
}

FMHA_MICROBENCHMARK(fma_beside_mmas) {
  run_beside_mmas<false>(params, [](float a, float b, int) { return fmaf(a, b, b); });
}
FMHA_MICROBENCHMARK(mix_beside_mmas) {
  run_beside_mmas<false>(params, [](float a, float b, int) { return fmaxf(ex2(fmaf(a, b, b)) + b, b); });
}
FMHA_MICROBENCHMARK(loads_beside_mmas) {
  run_beside_mmas<true>(params, [](float a, float, int j) {
    return a + load_shared_float(dynamic_shared_memory() + 4 * threadIdx.x + 128 * j);
  });
}

/// How far a warp can run ahead of its MMAs: each repeat issues 16, and then does `depth` steps before it waits.
FMHA_MICROBENCHMARK(mma_queue) {
  prepare_operands(params);
  const MatrixDescriptor operand = MatrixDescriptor::k_major(dynamic_shared_memory());
  Registers<float, 64> d{};
  float idle = __uint_as_float(params.zero);
  repeat<1>(params, [&](u32) {
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < 16; ++i) wgmma<Element::kBf16, Major::kK>(d, operand, operand.advanced(i % 4 * 32), i > 0);
    wgmma_commit();
#pragma unroll
    for (int i = 0; i < 64; ++i) asm volatile("ex2.approx.ftz.f32 %0, %0;" : "+f"(idle)::"memory");
    store_shared(dynamic_shared_memory() + kOperandBytes + 4 * threadIdx.x, idle);
    __syncwarp();
    wgmma_wait<0>(d);
  });
  keep(params, d[0] + idle);
}
