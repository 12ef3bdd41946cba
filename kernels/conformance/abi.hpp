#pragma once

#include "abi/types.hpp"

/// What the host tells the conformance kernels. Each takes `in`, `out` and, if it has any, its parameters.
namespace fmha::conformance {

using namespace abi;

/// What a scalar instruction's operand is drawn from.
enum class Pool : int {
  kF32,
  kModerate,  ///< finite `.f32` values within pi of zero, where the approximate instructions state their error
  kF64,
  kF16,  ///< a pair of them, as are the next two
  kBf16,
  kFp8,
  kInteger,
  kCount,  ///< small numbers: shifts, positions and lengths
};
constexpr int kPools = static_cast<int>(Pool::kCount) + 1;
constexpr int kScalarThreads = 2048;
constexpr int kScalarOperands = 3;

/// `in` holds one 64-bit value for each pool, operand and thread.
constexpr int scalar_input_index(Pool pool, int operand, int thread) {
  return (static_cast<int>(pool) * kScalarOperands + operand) * kScalarThreads + thread;
}

/// Kernels that record a list of words for each thread run this many threads a block, and leave room for this many.
constexpr int kLogThreads = 128;
constexpr int kLogWords = 96;

constexpr int kWgmmaTileBytes = 32768;
constexpr int kWgmmaAccumulators = 64;

enum class WgmmaForm : int {
  kBf16,
  kBf16TransposeA,
  kBf16TransposeB,
  kBf16NegateB,
  kBf16FromRegisters,
  kF16,
  kF16Accumulator,
  kTf32,
  kTf32FromRegisters,
  kE4m3,
  kE5m2FromRegisters,
  kBf16Narrow,
  kS8U8,
  kS8SaturatedFromRegisters,
};

struct WgmmaParams {
  u64 a;  ///< descriptors, whose addresses count from the tile
  u64 b;
  WgmmaForm form;
  i32 adds_d;
};

enum class MmaForm : int { kBf16, kF16, kF16K8, kF16Accumulator, kTf32, kTf32K4, kE4m3, kS8U8, kU8S8K16, kS8Saturated };

constexpr int kTmaTileBytes = 8192;

enum class TmaAction : int { kLoad, kStore, kAdd };

struct TmaParams {
  TensorMap map;
  i32 corner[5];
  i32 rank;
  u32 tile_offset;
  u32 box_bytes;
  TmaAction action;
};

}  // namespace fmha::conformance
