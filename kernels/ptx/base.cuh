#pragma once

#include "abi/types.hpp"

#define FMHA_DEVICE __device__ __forceinline__

// The wrappers in this folder name their section of the PTX ISA manual, whose titles are the instructions' names:
// https://docs.nvidia.com/cuda/parallel-thread-execution/

namespace fmha {

using namespace abi;

constexpr u32 kAllLanes = 0xffffffff;

/// An address in shared memory: this CTA's or, from `in_cta`, that of another CTA of the cluster.
using SharedAddress = u32;

FMHA_DEVICE SharedAddress dynamic_shared_memory() {
  extern __shared__ __align__(1024) unsigned char memory[];
  return static_cast<SharedAddress>(__cvta_generic_to_shared(memory));
}

template <class T, int kCount>
struct Registers {
  T values[kCount];

  FMHA_DEVICE T& operator[](int index) { return values[index]; }
  FMHA_DEVICE const T& operator[](int index) const { return values[index]; }
};

using Words2 = Registers<u32, 2>;
using Words4 = Registers<u32, 4>;
using Floats4 = Registers<float, 4>;

/// Emits nothing, but keeps the compiler from moving uses of these registers across this point.
template <int kCount>
FMHA_DEVICE void pin(Registers<float, kCount>& registers) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(registers[i])::"memory");
}

// Pieces of an instruction's text, for an asm operand with the "C" constraint, must be arrays with names.
constexpr char kPtxBf16[] = "bf16", kPtxFp16[] = "f16";

/// A 16-bit type's name in PTX.
template <Element kElement>
constexpr const char* kPtxName = kElement == Element::kBf16 ? kPtxBf16 : kPtxFp16;

}  // namespace fmha
