#pragma once

#include "ptx/base.cuh"

namespace fmha {

/// Four 8x8 matrices. Lanes 8i to 8i+7 give the rows of matrix i. PTX ISA, "ldmatrix".
FMHA_DEVICE Words4 ldmatrix(SharedAddress row) {
  Words4 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(row)
               : "memory");
  return m;
}

/// PTX ISA, "ldmatrix".
FMHA_DEVICE Words4 ldmatrix_transposed(SharedAddress row) {
  Words4 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(row)
               : "memory");
  return m;
}

/// Two matrices, whose rows come from lanes 0 to 15. PTX ISA, "ldmatrix".
FMHA_DEVICE Words2 ldmatrix_two(SharedAddress row) {
  Words2 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(m[0]), "=r"(m[1])
               : "r"(row)
               : "memory");
  return m;
}

/// PTX ISA, "ldmatrix".
FMHA_DEVICE Words2 ldmatrix_two_transposed(SharedAddress row) {
  Words2 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
               : "=r"(m[0]), "=r"(m[1])
               : "r"(row)
               : "memory");
  return m;
}

/// PTX ISA, "stmatrix".
FMHA_DEVICE void stmatrix(SharedAddress row, const Words4& m) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(m[0]), "r"(m[1]),
               "r"(m[2]), "r"(m[3])
               : "memory");
}

/// d[0..3] += A B, for a 16x16 A and a 16x8 B. PTX ISA, "Multiply-and-Accumulate Instruction: mma".
template <Element kElement>
FMHA_DEVICE void mma_16x8x16(float* d, const Words4& a, u32 b_low, u32 b_high) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.%10.%10.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high), "C"(kPtxName<kElement>));
}

}  // namespace fmha
