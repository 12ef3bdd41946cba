// Collectives, divergence, barriers, atomics and matrix moves. Every result is the same in any order of execution.
#include "conformance/log.cuh"
#include "ptx/warp.cuh"

namespace fmha::conformance {

#define FMHA_SHUFFLE(mode)                                                                            \
  asm volatile("{ .reg .pred p; shfl.sync." mode ".b32 %0|p, %2, %3, %4, -1; selp.u32 %1, 1, 0, p; }" \
               : "=r"(result), "=r"(in_range)                                                         \
               : "r"(value), "r"(distance), "r"(bounds));                                             \
  log.add(result);                                                                                    \
  log.add(in_range);

extern "C" __global__ void shuffles(const u32* in, u32* out) {
  Log log(out);
  const u32 value = in[threadIdx.x];
  const u32 all_bounds[] = {0x001f, 0x0000, 0x1807, 0x181f, 0x1c00, 0x000a};
  for (const u32 bounds : all_bounds) {
    const u32 distance = in[kLogThreads + threadIdx.x] + bounds;
    u32 result, in_range;
    FMHA_SHUFFLE("up") FMHA_SHUFFLE("down") FMHA_SHUFFLE("bfly") FMHA_SHUFFLE("idx")
  }
}

extern "C" __global__ void votes(const u32* in, u32* out) {
  Log log(out);
  const u32 value = in[threadIdx.x];
  const u32 groupings[] = {kAllLanes, lane_index() < 8 ? 0xffu : 0xffffff00u};
  for (const u32 members : groupings) {
    log.add(__ballot_sync(members, value & 1));
    log.add(__any_sync(members, value % 16 == 0));
    log.add(__all_sync(members, value % 16 != 0));
    log.add(__uni_sync(members, value % 32 == 0));
    log.add(__match_any_sync(members, value % 4));
    log.add(__reduce_add_sync(members, value));
    log.add(__reduce_min_sync(members, static_cast<int>(value)));
    log.add(__reduce_max_sync(members, value));
    log.add(__reduce_xor_sync(members, value));
  }
  log.add(elect_one());
  log.add(__syncthreads_count(value & 1));
  log.add(__syncthreads_and(value != 0));
  log.add(__syncthreads_or(value == 0));
}

__device__ __noinline__ u32 collatz_steps(u32 value) {
  u32 steps = 0;
  for (; value > 1; ++steps) value = value % 2 != 0 ? 3 * value + 1 : value / 2;
  return steps;
}

extern "C" __global__ void divergence(const u32* in, u32* out) {
  Log log(out);
  u32 value = in[threadIdx.x];
  log.add(shuffle_xor(collatz_steps(value % 1000), 1));

  u32 scratch[16];  // indexed at run time, so it is in local memory
  for (int i = 0; i < 16; ++i) scratch[i] = in[threadIdx.x + i];
  switch (value % 5) {
    case 0: value = scratch[value / 8 % 16]; break;
    case 1: value = collatz_steps(value % 97); break;
    case 2: value = scratch[value / 64 % 16] * 3; break;
    default: break;
  }
  log.add(value);

  const u32 odd_lanes = __ballot_sync(kAllLanes, value & 1);
  if (value & 1)
    log.add(__reduce_add_sync(odd_lanes, value));
  else
    log.add(__shfl_sync(~odd_lanes, value, __ffs(~odd_lanes) - 1));

  if (threadIdx.x >= 80) return;
  __shared__ u32 relay[80];
  relay[threadIdx.x] = value;
  __syncthreads();
  log.add(relay[79 - threadIdx.x]);
}

template <class Word>
FMHA_DEVICE void update_all(Word* words, u32 value) {
  atomicAdd(&words[0], value);
  atomicMin(reinterpret_cast<int*>(&words[1]), static_cast<int>(value));
  atomicMax(&words[2], value);
  atomicAnd(&words[3], value | value << 1 | value << 2 | value << 3 | 0x0f0f0f0f);
  atomicXor(&words[4], value);
  atomicInc(&words[5], 50);
  atomicDec(&words[6], 50);
  atomicAdd(reinterpret_cast<float*>(&words[7]), static_cast<float>(value % 64));
  atomicAdd(reinterpret_cast<u64*>(&words[8]), u64{value} << 16);
  for (u32 seen = 0, old; (old = atomicCAS(&words[10], seen, seen + 3)) != seen;) seen = old;
  asm volatile("red.add.noftz.f16x2 [%0], %1;" ::"l"(&words[11]), "r"(0x3c004000) : "memory");
}

extern "C" __global__ void atomics(const u32* in, u32* out) {
  constexpr int kWords = 12;
  __shared__ __align__(8) u32 words[kWords];
  if (threadIdx.x < kWords) words[threadIdx.x] = out[threadIdx.x] = threadIdx.x == 3 ? ~0u : 0;
  __syncthreads();
  update_all(out, in[threadIdx.x]);
  update_all(words, in[threadIdx.x]);
  __syncthreads();
  if (threadIdx.x < kWords) out[kWords + threadIdx.x] = words[threadIdx.x];
}

#define FMHA_LDMATRIX(form, list)                                               \
  asm volatile("ldmatrix.sync.aligned.m8n8." form ".shared.b16 " list ", [%4];" \
               : "+r"(r[0]), "+r"(r[1]), "+r"(r[2]), "+r"(r[3])                 \
               : "r"(row)                                                       \
               : "memory");                                                     \
  for (int i = 0; i < 4; ++i) log.add(r[i]);

#define FMHA_STMATRIX(form, list)                                                                                  \
  __syncthreads();                                                                                                 \
  asm volatile("stmatrix.sync.aligned.m8n8." form ".shared.b16 [%4], " list ";" ::"r"(r[0]), "r"(r[1]), "r"(r[2]), \
               "r"(r[3]), "r"(row)                                                                                 \
               : "memory");                                                                                        \
  __syncthreads();                                                                                                 \
  log.add_all(tile, kWords);

extern "C" __global__ void matrix_moves(const u32* in, u32* out) {
  constexpr int kWords = kLogThreads * 4;
  __shared__ __align__(16) u32 tile[kWords];
  fill_shared(tile, in, kWords);
  Log log(out);
  const SharedAddress row = shared_address(tile) + threadIdx.x * 37 % kLogThreads * 16;
  u32 r[4] = {};
  FMHA_LDMATRIX("x1", "{%0}")
  FMHA_LDMATRIX("x2.trans", "{%0, %1}")
  FMHA_LDMATRIX("x4", "{%0, %1, %2, %3}")
  FMHA_LDMATRIX("x4.trans", "{%0, %1, %2, %3}")
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(r[1]));
  log.add(r[1]);
  FMHA_STMATRIX("x4", "{%0, %1, %2, %3}")
  FMHA_STMATRIX("x2.trans", "{%2, %1}")
  FMHA_STMATRIX("x1", "{%3}")
}

}  // namespace fmha::conformance
