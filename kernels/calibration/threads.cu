// What threads do on any card: launching, arithmetic, barriers, loads and stores, and mma.sync.
#include "calibration/common.cuh"
#include "ptx/math.cuh"
#include "ptx/mma.cuh"

using namespace fmha;

/// Sixteen independent chains show a pipe's rate, and one shows its latency.
template <int kChains, class Operation>
FMHA_DEVICE void run_chains(const CalibrationParams& params, Operation operation) {
  float values[kChains];
#pragma unroll
  for (int i = 0; i < kChains; ++i) values[i] = __uint_as_float(threadIdx.x + i + params.zero);
  repeat<64>(params, [&](u32 i) { values[i % kChains] = operation(values[i % kChains], values[(i + 5) % kChains]); });
#pragma unroll
  for (const float value : values) keep(params, value);
}

FMHA_DEVICE float fused(float a, float b) {
  asm volatile("fma.rn.f32 %0, %0, %1, %1;" : "+f"(a) : "f"(b));
  return a;
}

FMHA_MICROBENCHMARK(nothing) {}

FMHA_MICROBENCHMARK(branches) {
  float value = __uint_as_float(params.zero);
  repeat<1>(params, [&](u32) { value = fused(value, value); });
  keep(params, value);
}

FMHA_MICROBENCHMARK(fma_rate) {
  const CycleCounter counter{params};
  run_chains<16>(params, fused);
}
FMHA_MICROBENCHMARK(max_rate) {
  run_chains<16>(params, [](float a, float b) { return fmaxf(-a, b); });
}
FMHA_MICROBENCHMARK(multiply_rate) {
  run_chains<16>(params, [](float a, float b) { return __uint_as_float(__float_as_uint(a) * __float_as_uint(b) + 1); });
}
FMHA_MICROBENCHMARK(half_rate) {
  run_chains<16>(params, [](float a, float b) {
    return __uint_as_float(fma_pairs<Element::kFp16>(__float_as_uint(a), __float_as_uint(b), __float_as_uint(b)));
  });
}
FMHA_MICROBENCHMARK(pack_rate) {
  run_chains<16>(params, [](float a, float b) { return __uint_as_float(pack_pair<Element::kBf16>(a, b)); });
}
#if __CUDA_ARCH__ >= 890
FMHA_MICROBENCHMARK(pack_fp8_rate) {
  run_chains<16>(params, [](float a, float b) {
    u32 word = __float_as_uint(a);
    pack_e4m3_pair(word, true, a, b);
    return __uint_as_float(word);
  });
}
#endif
FMHA_MICROBENCHMARK(ex2_rate) {
  run_chains<16>(params, [](float a, float) { return ex2(a); });
}
FMHA_MICROBENCHMARK(ex2_chain) {
  run_chains<1>(params, [](float a, float) { return fused(ex2(a), 0); });
}
FMHA_MICROBENCHMARK(shuffle_chain) {
  run_chains<1>(params, [](float a, float) { return shuffle_xor(a, 1) + a; });
}

FMHA_MICROBENCHMARK(shared_chain) {
  store_shared(dynamic_shared_memory() + 4 * threadIdx.x, __uint_as_float(params.zero));
  u32 offset = 0;
  repeat<16>(params, [&](u32) { offset = load_shared_word(dynamic_shared_memory() + 4 * threadIdx.x + offset); });
  keep(params, __uint_as_float(offset));
}

FMHA_MICROBENCHMARK(cta_barrier) {
  repeat<16>(params, [](u32) { __syncthreads(); });
}

/// Each load's address depends on the one before.
FMHA_MICROBENCHMARK(global_chain) {
  u32 word = 0;
  repeat<8>(params, [&](u32 i) {
    word = __float_as_uint(load_global_float(params.data + u64{i % params.span} * params.size + (word & params.zero)));
  });
  keep(params, __uint_as_float(word));
}

FMHA_MICROBENCHMARK(l1_chain) {
  u32 word = 0;
  repeat<8>(params, [&](u32) { word = load_constant_word(params.data + (word & params.zero)); });
  keep(params, __uint_as_float(word));
}

FMHA_MICROBENCHMARK(atomic_chain) {
  u32 ticket = 0;
  repeat<8>(params, [&](u32) { ticket = draw_ticket(params.results + 32 + (ticket & params.zero), 1000); });
  keep(params, __uint_as_float(ticket));
}

FMHA_MICROBENCHMARK(store_and_fence) {
  repeat<8>(params, [&](u32) {
    store_global(params.results + 32, 0.0f);
    __threadfence();
  });
}

FMHA_DEVICE u64 own_words(const CalibrationParams& params, u32 step) {
  return params.data + ((u64{step % params.span} * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x) * 16;
}

FMHA_MICROBENCHMARK(store_stream) {
  const Words4 words = {threadIdx.x * 0x9e3779b9, ~threadIdx.x * 0x85ebca6b, blockIdx.x * 0xc2b2ae35, params.repeats};
  repeat<8>(params, [&](u32 i) { store_global(own_words(params, i), words); });
}

/// Each lane writes `size` bytes to a line of its own: half a sector, or with its neighbour a whole one.
FMHA_MICROBENCHMARK(scattered_stores) {
  const u32 lanes = params.size / sizeof(Words4), thread = blockIdx.x * blockDim.x + threadIdx.x;
  const u64 first = params.data + u64{thread / lanes} * 128 + thread % lanes * sizeof(Words4);
  repeat<4>(params, [&](u32 i) { store_global(first + i % 4 * 32, Words4{i, thread, i, thread}); });
}

/// Reads and writes an array, which an index that ptxas cannot know keeps in local memory.
FMHA_MICROBENCHMARK(local_words) {
  constexpr int kWords = 64;
  u32 words[kWords + 1];
#pragma unroll
  for (int i = 0; i <= kWords; ++i) words[i] = i;
  repeat<16>(params, [&](u32 i) { words[i % kWords + params.zero] += threadIdx.x; });
  keep(params, __uint_as_float(words[params.depth]));
}

FMHA_MICROBENCHMARK(cp_async_stream) {
  repeat<1>(params, [&](u32 i) {
    cp_async_16(dynamic_shared_memory() + (i % 16 * blockDim.x + threadIdx.x) * 16, own_words(params, i), 16);
    cp_async_commit();
    cp_async_wait<15>();
  });
  cp_async_wait_all();
}

FMHA_MICROBENCHMARK(mma_rate) {
  constexpr int kChains = 8;
  const CycleCounter counter{params};
  const Words4 a = load_constant_words(params.data + 16 * threadIdx.x);
  const Words4 b = load_constant_words(params.data + 16 * (threadIdx.x + blockDim.x));
  Registers<float, 4 * kChains> d{};
  repeat<32>(params, [&](u32 i) {
    mma_16x8x16<Element::kBf16>(&d[4 * (i % kChains)], a, b[i % 4], b[(i + 1 + i % 8 / 4) % 4]);
  });
#pragma unroll
  for (int i = 0; i < kChains; ++i) keep(params, d[4 * i]);
}
