// One `wgmma` on a tile of random values. The host picks the descriptors, so the result shows which bytes they reach.
#include "conformance/integer_sums.cuh"
#include "conformance/log.cuh"

namespace fmha::conformance {

#define FMHA_D12 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11"
#define FMHA_D32 \
  FMHA_D12 ", %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define FMHA_D64                                                                                                \
  FMHA_D32                                                                                                      \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, " \
  "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define FMHA_BIND_4(i) "+r"(d[i]), "+r"(d[i + 1]), "+r"(d[i + 2]), "+r"(d[i + 3])
#define FMHA_BIND_16(i) FMHA_BIND_4(i), FMHA_BIND_4(i + 4), FMHA_BIND_4(i + 8), FMHA_BIND_4(i + 12)
#define FMHA_A_SHARED "%64"
#define FMHA_A_REGISTERS "{%67, %68, %69, %70}"

#define FMHA_WGMMA(form, d_list, a_operand, immediates)                                                            \
  asm volatile(                                                                                                    \
      "{ .reg .pred p; setp.ne.b32 p, %66, 0;\n"                                                                   \
      "  wgmma.fence.sync.aligned;\n"                                                                              \
      "  wgmma.mma_async.sync.aligned." form " {" d_list "}, " a_operand ", %65, p" immediates                     \
      ";\n"                                                                                                        \
      "  wgmma.commit_group.sync.aligned;\n"                                                                       \
      "  wgmma.wait_group.sync.aligned 0; }"                                                                       \
      : FMHA_BIND_16(0), FMHA_BIND_16(16), FMHA_BIND_16(32), FMHA_BIND_16(48)                                      \
      : "l"(params.a + base), "l"(params.b + base), "r"(params.adds_d), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]) \
      : "memory");                                                                                                 \
  break

extern "C" __global__ void wgmma(const u32* in, u32* out, WgmmaParams params) {
  __shared__ __align__(1024) u32 tile[kWgmmaTileBytes / 4];
  fill_shared(tile, in, kWgmmaTileBytes / 4);
  const u64 base = shared_address(tile) / 16;
  const u32* a = in + threadIdx.x * 4;
  u32 d[kWgmmaAccumulators];
#pragma unroll
  for (int i = 0; i < kWgmmaAccumulators; ++i) d[i] = __float_as_uint(static_cast<float>((threadIdx.x + 3 * i) % 7));

  using enum WgmmaForm;
  switch (params.form) {
    case kBf16: FMHA_WGMMA("m64n128k16.f32.bf16.bf16", FMHA_D64, FMHA_A_SHARED, ", 1, 1, 0, 0");
    case kBf16TransposeA: FMHA_WGMMA("m64n128k16.f32.bf16.bf16", FMHA_D64, FMHA_A_SHARED, ", 1, 1, 1, 0");
    case kBf16TransposeB: FMHA_WGMMA("m64n128k16.f32.bf16.bf16", FMHA_D64, FMHA_A_SHARED, ", 1, 1, 0, 1");
    case kBf16NegateB: FMHA_WGMMA("m64n128k16.f32.bf16.bf16", FMHA_D64, FMHA_A_SHARED, ", 1, -1, 0, 0");
    case kBf16FromRegisters: FMHA_WGMMA("m64n128k16.f32.bf16.bf16", FMHA_D64, FMHA_A_REGISTERS, ", 1, 1, 1");
    case kBf16Narrow: FMHA_WGMMA("m64n24k16.f32.bf16.bf16", FMHA_D12, FMHA_A_SHARED, ", 1, 1, 0, 0");
    case kF16: FMHA_WGMMA("m64n128k16.f32.f16.f16", FMHA_D64, FMHA_A_SHARED, ", 1, 1, 1, 1");
    case kF16Accumulator: FMHA_WGMMA("m64n128k16.f16.f16.f16", FMHA_D32, FMHA_A_SHARED, ", 1, 1, 0, 0");
    case kTf32: FMHA_WGMMA("m64n128k8.f32.tf32.tf32", FMHA_D64, FMHA_A_SHARED, ", 1, 1");
    case kTf32FromRegisters: FMHA_WGMMA("m64n128k8.f32.tf32.tf32", FMHA_D64, FMHA_A_REGISTERS, ", 1, 1");
    case kE4m3: FMHA_WGMMA("m64n128k32.f32.e4m3.e4m3", FMHA_D64, FMHA_A_SHARED, ", 1, 1");
    case kE5m2FromRegisters: FMHA_WGMMA("m64n128k32.f32.e5m2.e5m2", FMHA_D64, FMHA_A_REGISTERS, ", 1, 1");
    case kS8U8: start_near_limits(d); FMHA_WGMMA("m64n128k32.s32.s8.u8", FMHA_D64, FMHA_A_SHARED, "");
    case kS8SaturatedFromRegisters:
      start_near_limits(d);
      FMHA_WGMMA("m64n128k32.satfinite.s32.s8.s8", FMHA_D64, FMHA_A_REGISTERS, "");
  }
#pragma unroll
  for (int i = 0; i < kWgmmaAccumulators; ++i) out[i * kWarpgroupThreads + threadIdx.x] = d[i];
}

}  // namespace fmha::conformance
