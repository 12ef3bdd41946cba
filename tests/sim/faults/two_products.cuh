#pragma once

// What tmem_flow.cu and shared_flow.cu have in common. With X = in[0:128][0:128], they compute
// out = bf16(X[:][0:64] X[0:64][0:64]^T) X[0:64][:]. Every box of TMA is 64 rows of 128 bytes, under that swizzle.
#include "plant.cuh"
#include "ptx/math.cuh"
#include "ptx/memory.cuh"

constexpr u32 kBoxBytes = 64 * 128;
constexpr u32 kGroupBytes = 8 * 128;
constexpr u32 kSteps = 4;

FMHA_DEVICE void load_box(u32 to, const TensorMap& map, int row, int column, Mbarrier full) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
          to),
      "l"(&map), "r"(column), "r"(row), "r"(full.address)
      : "memory");
}

/// Without the bits of the swizzle and the version.
FMHA_DEVICE u64 offsets(u32 address, u32 leading_bytes, u32 stride_bytes) {
  return address / 16 | leading_bytes / 16 << 16 | u64{stride_bytes / 16} << 32;
}

FMHA_DEVICE u32 swizzled(u32 address) { return address ^ address >> 3 & 0x70; }

FMHA_DEVICE u32 to_bf16(float low, float high) { return pack_pair<Element::kBf16>(low, high); }
FMHA_DEVICE u32 to_fp16(float low, float high) { return pack_pair<Element::kFp16>(low, high); }
