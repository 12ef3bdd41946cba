#pragma once

#include "abi/sm100.hpp"
#include "abi/work_list.hpp"

namespace fmha::abi {

/// What sm100-latent is compiled for, and the shared and tensor memory that follow from it.
///
/// 128 rows of 512 fp32 would fill tensor memory, so a CTA has 64 rows, and its MMAs are of the `.ws` kind. Those
/// fold each result: the left half of its N columns goes to lanes 0 to 63, and the right half to lanes 64 to 127.
struct Sm100LatentConfig {
  static constexpr int kSide = 64;  ///< query rows in a CTA, and keys in a stage
  static constexpr int kHalves = kUmmaRows / kSide;
  static constexpr int kMaxStages = 4;

  // Warps 0 to 3 have a half row for each thread.
  static constexpr int kFirstLoaderWarp = kWarpgroupWarps;
  static constexpr int kLoaderWarps = 4;
  static constexpr int kScoresWarp = kFirstLoaderWarp + kLoaderWarps;
  static constexpr int kValuesWarp = kScoresWarp + 1;
  static constexpr int kThreads = (kValuesWarp + 1) * kWarpThreads;

  enum Signal : int { kProbsFull, kOutputFull, kSignals };

  Operands operands;
  int stages;

  /// The N of one MMA of P V, which must be 64, 128 or 256.
  constexpr int span_columns() const {
    return operands.o_columns() % 256 == 0 ? 256 : operands.o_columns() % 128 == 0 ? 128 : 64;
  }
  /// O lies at column 0 of tensor memory, span after span.
  constexpr int output_columns() const { return operands.o_columns() / kHalves; }
  /// Which column of O a column of tensor memory holds, in one half of the lanes.
  constexpr int unfolded(int column, int half) const {
    const int half_span = span_columns() / kHalves;
    return column / half_span * span_columns() + half * half_span + column % half_span;
  }
  /// Each stage has its own S, which is free whenever the stage is.
  constexpr int scores_column(int stage) const { return output_columns() + stage * kSide / kHalves; }
  /// An allocation is a power of two.
  constexpr int tmem_columns() const { return scores_column(stages) <= 256 ? 256 : kTmemColumns; }

  // All are 16-bit here: fp8 is widened on its way in.
  constexpr Panels q() const { return {kSide, operands.hd}; }
  constexpr Panels k() const { return {kSide, operands.hd}; }
  constexpr Panels v() const { return {kSide, operands.hdv}; }
  constexpr Panels p() const { return {kSide, kSide}; }

  /// Within a stage, which starts with K.
  constexpr int v_offset() const { return operands.shared_kv ? 0 : k().bytes(); }
  /// Q lies at offset 0.
  constexpr int stage_offset(int stage) const {
    return q().bytes() + stage * (k().bytes() + (operands.shared_kv ? 0 : v().bytes()));
  }
  constexpr int p_offset() const { return stage_offset(stages); }
  /// An fp32 for each half row.
  constexpr int exchange_offset() const { return p_offset() + p().bytes(); }
  constexpr int q_barriers_offset() const { return exchange_offset() + kUmmaRows * 4; }
  constexpr int stage_barriers_offset() const { return q_barriers_offset() + ring_barrier_bytes(1); }
  constexpr int scores_barriers_offset() const { return stage_barriers_offset() + ring_barrier_bytes(stages); }
  constexpr int signal_offset(int signal) const {
    return scores_barriers_offset() + ring_barrier_bytes(stages) + signal * kMbarrierBytes;
  }
  constexpr int tmem_slot_offset() const { return signal_offset(kSignals); }
  constexpr int shared_bytes() const { return tmem_slot_offset() + kTmemSlotBytes; }
};

/// Q, K or V as one long matrix, with a row for each token and head.
struct RowSource {
  TensorMap map;  ///< (column, row), with a box of one row: for a 16-bit type
  u64 address;    ///< and for fp8
  i64 row_bytes;
};

struct Sm100LatentParams {
  RowSource q;
  RowSource k;
  RowSource v;
  AttentionOutputs outputs;
  AttentionShape shape;
  WorkList work;
  Pages pages;
  TopkIndices topk;
  i32 kv_heads;
  PackedCaches packed;
};

}  // namespace fmha::abi
