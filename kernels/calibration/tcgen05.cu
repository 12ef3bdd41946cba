// Blackwell's tensor cores and tensor memory.
#include "calibration/common.cuh"
#include "ptx/tcgen05.cuh"

using namespace fmha;

constexpr u32 kOperandBytes = 96 << 10;
constexpr int kColumns = 512;

/// All of an SM's tensor memory, for as long as this lives.
struct Tmem {
  TmemAddress base;

  FMHA_DEVICE Tmem() {
    const SharedAddress slot = dynamic_shared_memory() + kOperandBytes;
    if (warp_index() == 0) tmem_alloc(slot, kColumns);
    sync();
    base = {load_shared_word(slot)};
  }
  FMHA_DEVICE ~Tmem() {
    sync();
    if (warp_index() == 0) tmem_dealloc(base, kColumns);
  }

  FMHA_DEVICE static void sync() {
    __syncwarp();
    tcgen05_fence_before_sync();
    __syncthreads();
    tcgen05_fence_after_sync();
  }

  FMHA_DEVICE TmemAddress own_lanes() const { return base.quarter_of(warp_index()); }

  FMHA_DEVICE void fill_first_chunk(const CalibrationParams& params) const {
    Registers<u32, kTmemChunkColumns> words;
#pragma unroll
    for (int i = 0; i < kTmemChunkColumns; ++i)
      words[i] = load_constant_word(params.data + 4 * (threadIdx.x + 128 * i));
    if (warp_index() < kWarpgroupWarps) tmem_store_chunk(own_lanes(), words);
    tmem_wait_stores();
    sync();
  }
};

/// Each repeat is `kBatch` MMAs, a commit, and a wait for it.
template <int kN, bool kIsAShared, int kBatch>
FMHA_DEVICE void issue_batches(const CalibrationParams& params, TmemAddress tmem, Mbarrier done) {
  constexpr auto kShape = InstructionDescriptor::of(Element::kBf16, 128, kN, Major::kK);
  const MatrixDescriptor a = MatrixDescriptor::k_major(dynamic_shared_memory() + (64 << 10));
  const MatrixDescriptor b = MatrixDescriptor::k_major(dynamic_shared_memory());
  const TmemAddress d = tmem.column(kColumns / 2);
  repeat<2>(params, [&](u32 turn) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if constexpr (kIsAShared)
        umma<Element::kBf16>(d, a.advanced(i % 4 * 32), b.advanced(i % 4 * 32), kShape, i > 0);
      else
        umma<Element::kBf16>(d, tmem.column(i % 4 * 8), b.advanced(i % 4 * 32), kShape, i > 0);
    }
    umma_commit(done);
    done.wait(turn % 2);
    tcgen05_fence_after_sync();
  });
}

template <int kN, bool kIsAShared, int kBatch>
FMHA_DEVICE void run_batches(const CalibrationParams& params) {
  const Mbarrier done{dynamic_shared_memory() + kOperandBytes + 8};
  if (threadIdx.x == 0) done.init(1);
  fill_shared(params, kOperandBytes);
  fence_proxy_async();
  const Tmem tmem;
  tmem.fill_first_chunk(params);
  if (warp_index() == 0 && elect_one()) issue_batches<kN, kIsAShared, kBatch>(params, tmem.base, done);
}

FMHA_MICROBENCHMARK(one_shared_umma) { run_batches<128, true, 1>(params); }
FMHA_MICROBENCHMARK(one_tmem_umma) { run_batches<128, false, 1>(params); }
FMHA_MICROBENCHMARK(wide_ummas) { run_batches<256, true, 32>(params); }

template <int kLoads>
FMHA_DEVICE void run_loads(const CalibrationParams& params) {
  const Tmem tmem;
  tmem.fill_first_chunk(params);
  Registers<float, kLoads * kTmemChunkColumns> values;
  float sum = 0;
  repeat<2>(params, [&](u32) {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) tmem_load_chunk(&values[i * kTmemChunkColumns], tmem.own_lanes());
    tmem_wait_loads();
#pragma unroll
    for (int i = 0; i < kLoads; ++i) sum += values[i * kTmemChunkColumns];
  });
  keep(params, sum);
}

FMHA_MICROBENCHMARK(tmem_chain) { run_loads<1>(params); }
FMHA_MICROBENCHMARK(tmem_rate) { run_loads<2>(params); }
