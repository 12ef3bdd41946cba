// One `mma.sync` on registers taken straight from `in`, so that the result shows which element each one holds.
#include "conformance/integer_sums.cuh"

namespace fmha::conformance {

#define FMHA_MMA(form, d_list, a_list, b_list)                                             \
  asm volatile("mma.sync.aligned." form " " d_list ", " a_list ", " b_list ", " d_list ";" \
               : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])                            \
               : "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"(words[4]), "r"(words[5]))
#define FMHA_FULL_MMA(form) FMHA_MMA(form, "{%0, %1, %2, %3}", "{%4, %5, %6, %7}", "{%8, %9}")
#define FMHA_SHORT_MMA(form) FMHA_MMA(form, "{%0, %1, %2, %3}", "{%4, %5}", "{%8}")

extern "C" __global__ void mma(const u32* in, u32* out, MmaForm form) {
  const u32* words = in + threadIdx.x * 8;
  u32 d[4];
  for (int i = 0; i < 4; ++i) d[i] = __float_as_uint(static_cast<float>((threadIdx.x + 3 * i) % 7));
  switch (form) {
    case MmaForm::kBf16: FMHA_FULL_MMA("m16n8k16.row.col.f32.bf16.bf16.f32"); break;
    case MmaForm::kF16: FMHA_FULL_MMA("m16n8k16.row.col.f32.f16.f16.f32"); break;
    case MmaForm::kF16K8: FMHA_SHORT_MMA("m16n8k8.row.col.f32.f16.f16.f32"); break;
    case MmaForm::kTf32: FMHA_FULL_MMA("m16n8k8.row.col.f32.tf32.tf32.f32"); break;
    case MmaForm::kTf32K4: FMHA_SHORT_MMA("m16n8k4.row.col.f32.tf32.tf32.f32"); break;
    case MmaForm::kE4m3: FMHA_FULL_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32"); break;
    case MmaForm::kS8U8:
      start_near_limits(d);
      FMHA_FULL_MMA("m16n8k32.row.col.s32.s8.u8.s32");
      break;
    case MmaForm::kU8S8K16: FMHA_SHORT_MMA("m16n8k16.row.col.s32.u8.s8.s32"); break;
    case MmaForm::kS8Saturated:
      start_near_limits(d);
      FMHA_FULL_MMA("m16n8k32.row.col.satfinite.s32.s8.s8.s32");
      break;
    case MmaForm::kF16Accumulator:
      d[0] = words[6];
      d[1] = words[7];
      FMHA_MMA("m16n8k16.row.col.f16.f16.f16.f16", "{%0, %1}", "{%4, %5, %6, %7}", "{%8, %9}");
      break;
  }
  for (int i = 0; i < 4; ++i) out[i * kWarpThreads + threadIdx.x] = d[i];
}

}  // namespace fmha::conformance
