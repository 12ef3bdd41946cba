#pragma once

#include "attention/prefill/shared.cuh"
#include "sm100/handover.cuh"
#include "sm100/stages.cuh"

namespace fmha::prefill {

using Config = Sm100PrefillConfig;

__device__ constexpr Config kConfig{.layout = kLayout, .poly_eighths = FMHA_POLY_EIGHTHS};
static_assert(kConfig.tmem_columns_used() <= kTmemColumns, "S and O of every Q subtile must fit tensor memory");
static_assert(kLayout.subtiles <= 2 && kLayout.filled_rows() == kUmmaRows && kLayout.tile_n == kUmmaKeys);

/// The tensor memory, barriers and factors that one Q subtile of each tile passes through.
struct SubtilePath {
  TmemAddress scores;  ///< and P
  TmemAddress output;
  SharedAddress factors;
  Handover scores_full;
  Handover probs_full;
  Handover factors_full;
  Handover factors_empty;
  Handover output_ready;
  Handover output_full;

  FMHA_DEVICE SubtilePath(Shared shared, TmemAddress tmem, int subtile)
      : scores(tmem.column(kConfig.scores_column(subtile))),
        output(tmem.column(kConfig.output_column(subtile))),
        factors(shared.base + kConfig.factors_offset(subtile)),
        scores_full(shared.base + kConfig.signal_offset(subtile, Config::kScoresFull)),
        probs_full(shared.base + kConfig.signal_offset(subtile, Config::kProbsFull)),
        factors_full(shared.base + kConfig.signal_offset(subtile, Config::kFactorsFull)),
        factors_empty(shared.base + kConfig.signal_offset(subtile, Config::kFactorsEmpty)),
        output_ready(shared.base + kConfig.signal_offset(subtile, Config::kOutputReady)),
        output_full(shared.base + kConfig.signal_offset(subtile, Config::kOutputFull)) {}

  FMHA_DEVICE static void init_barriers(Shared shared, int subtile) {
#pragma unroll
    for (int signal = 0; signal < Config::kSignals; ++signal) {
      const bool by_commit = signal == Config::kScoresFull || signal == Config::kOutputFull;
      Mbarrier{shared.base + kConfig.signal_offset(subtile, signal)}.init(by_commit ? 1 : kWarpgroupThreads);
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

/// Every Q subtile's path, for the roles that serve them all.
struct SubtilePaths {
  SubtilePath paths[2];

  FMHA_DEVICE SubtilePaths(Shared shared, TmemAddress tmem)
      : paths{{shared, tmem, 0}, {shared, tmem, kLayout.subtiles - 1}} {}
  FMHA_DEVICE SubtilePath& operator[](int subtile) { return paths[subtile]; }
};

}  // namespace fmha::prefill
