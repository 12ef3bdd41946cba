#pragma once

#include "attention/prefill/shared.cuh"
#include "sm100/handover.cuh"
#include "sm100/stages.cuh"

namespace fmha::prefill {

using Config = Sm100PrefillConfig;

constexpr Config kConfig{.layout = kLayout, .poly_eighths = FMHA_POLY_EIGHTHS};
static_assert(kConfig.tmem_columns_used() <= kTmemColumns);

/// The tensor memory, barriers and factors that one slab of each tile passes through.
struct SlabPath {
  TmemAddress scores;  ///< and P
  TmemAddress output;
  SharedAddress factors;
  Handover scores_full;
  Handover probs_full;
  Handover factors_full;
  Handover factors_empty;
  Handover output_ready;
  Handover output_full;

  FMHA_DEVICE SlabPath(Shared shared, TmemAddress tmem, int slab)
      : scores(tmem.column(kConfig.scores_column(slab))),
        output(tmem.column(kConfig.output_column(slab))),
        factors(shared.base + kConfig.factors_offset(slab)),
        scores_full(shared.base + kConfig.signal_offset(slab, Config::kScoresFull)),
        probs_full(shared.base + kConfig.signal_offset(slab, Config::kProbsFull)),
        factors_full(shared.base + kConfig.signal_offset(slab, Config::kFactorsFull)),
        factors_empty(shared.base + kConfig.signal_offset(slab, Config::kFactorsEmpty)),
        output_ready(shared.base + kConfig.signal_offset(slab, Config::kOutputReady)),
        output_full(shared.base + kConfig.signal_offset(slab, Config::kOutputFull)) {}

  FMHA_DEVICE static void init_barriers(Shared shared, int slab) {
#pragma unroll
    for (int signal = 0; signal < Config::kSignals; ++signal) {
      const bool by_commit = signal == Config::kScoresFull || signal == Config::kOutputFull;
      Mbarrier{shared.base + kConfig.signal_offset(slab, signal)}.init(by_commit ? 1 : kWarpgroupThreads);
    }
  }

  FMHA_DEVICE static int row() { return threadIdx.x % kWarpgroupThreads; }

  /// From a softmax thread to the correction thread of the same row.
  FMHA_DEVICE void send_factor(float factor) {
    factors_empty.take();
    store_shared(factors + row() * u32{sizeof(float)}, factor);
    factors_full.give();
  }
  FMHA_DEVICE float receive_factor() {
    factors_full.take();
    const float factor = load_shared_float(factors + row() * u32{sizeof(float)});
    factors_empty.give();
    return factor;
  }
};

/// Every slab's path, for the roles that serve them all.
struct SlabPaths {
  SlabPath paths[2];

  FMHA_DEVICE SlabPaths(Shared shared, TmemAddress tmem)
      : paths{{shared, tmem, 0}, {shared, tmem, kLayout.slabs - 1}} {}
  FMHA_DEVICE SlabPath& operator[](int slab) { return paths[slab]; }
};

}  // namespace fmha::prefill
