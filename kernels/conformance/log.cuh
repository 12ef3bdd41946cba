#pragma once

#include "conformance/abi.hpp"
#include "ptx/base.cuh"

namespace fmha::conformance {

/// A thread's results, in the order that it finds them. Word n of all a block's threads lies together.
class Log {
 public:
  FMHA_DEVICE explicit Log(u32* out) : next_(out + blockIdx.x * kLogWords * kLogThreads + threadIdx.x) {}

  FMHA_DEVICE void add(u32 word) {
    *next_ = word;
    next_ += kLogThreads;
  }

  /// Every thread takes its share of a range of shared memory.
  FMHA_DEVICE void add_all(const u32* words, int count) {
    for (int i = threadIdx.x; i < count; i += kLogThreads) add(words[i]);
  }

 private:
  u32* next_;
};

FMHA_DEVICE SharedAddress shared_address(const void* pointer) {
  return static_cast<SharedAddress>(__cvta_generic_to_shared(pointer));
}

/// Called by the whole block; any proxy may read the words afterwards.
FMHA_DEVICE void fill_shared(u32* to, const u32* from, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] = from[i];
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
}

}  // namespace fmha::conformance
