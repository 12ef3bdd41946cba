#pragma once

#include "abi/decode.hpp"
#include "abi/prefill.hpp"

namespace fmha::abi {

constexpr int kUmmaRows = 128;  ///< tcgen05.mma's M, and the lanes of tensor memory
constexpr int kUmmaKeys = 128;  ///< in a KV tile
constexpr int kTmemColumns = 512;
constexpr int kTmemSlotBytes = 8;  ///< where tcgen05.alloc leaves its address, padded

/// The six-warp pipeline that sm100-6warp and sm100-decode are built on, and its shared and tensor memory.
struct PipelineLayout {
  static constexpr int kSoftmaxWarps = 4;
  static constexpr int kMmaWarp = 4;
  static constexpr int kTmaWarp = 5;
  static constexpr int kThreads = 6 * kWarpThreads;

  // Columns of tensor memory. S and O are fp32; P is packed, two values to a column, or four in fp8.
  static constexpr int kScoresColumn = 0;
  static constexpr int kProbsColumn = kScoresColumn + kUmmaKeys;
  static constexpr int kOutputColumn = kProbsColumn + kUmmaKeys / 2;

  enum Signal : int { kQueriesFull, kScoresFull, kProbsFull, kOutputFull, kSignals };

  Operands operands;
  int stages;        ///< of K, and of V
  bool p_in_shared;  ///< P reaches the second MMA through shared memory, not tensor memory

  /// In sm100-decode, an fp8 cache comes through registers, with a thread for each key of a KV tile. Two of those four
  /// loaders are softmax warps that 64 rows leave idle: a ninth warp would cost every thread a third of its registers.
  constexpr bool widens() const { return operands.kv_element != operands.element; }
  constexpr int softmax_warps() const { return widens() ? kSoftmaxWarps / 2 : kSoftmaxWarps; }
  constexpr int loader_warps() const { return widens() ? kUmmaKeys / kWarpThreads : 1; }
  constexpr int threads() const { return (softmax_warps() + 1 + loader_warps()) * kWarpThreads; }

  /// An allocation is a power of two.
  constexpr int tmem_columns() const { return kOutputColumn + operands.o_columns() <= 256 ? 256 : kTmemColumns; }

  constexpr Panels q() const { return operands.q(kUmmaRows); }
  constexpr Panels k() const { return operands.k(kUmmaKeys); }
  constexpr Panels v() const { return operands.v(kUmmaKeys); }
  constexpr Panels p() const { return operands.p(kUmmaRows, kUmmaKeys); }

  /// Q lies at offset 0.
  constexpr int k_offset() const { return q().bytes(); }
  constexpr int v_offset() const { return k_offset() + stages * k().bytes(); }
  constexpr int p_offset() const { return v_offset() + stages * v().bytes(); }
  constexpr int k_barriers_offset() const { return p_offset() + (p_in_shared ? p().bytes() : 0); }
  constexpr int v_barriers_offset() const { return k_barriers_offset() + ring_barrier_bytes(stages); }
  constexpr int signal_offset(int signal) const {
    return v_barriers_offset() + ring_barrier_bytes(stages) + signal * kMbarrierBytes;
  }
  constexpr int tmem_slot_offset() const { return signal_offset(kSignals); }
  constexpr int shared_bytes() const { return tmem_slot_offset() + kTmemSlotBytes; }

  /// For sm100-decode, whose results overwrite Q, K and V.
  constexpr MergeLayout merge(int tile_m, int cluster) const {
    return {operands.hdv, tile_m, 1, cluster, threads(), shared_bytes()};
  }
};

/// The grid is one CTA for each (batch, head, tile of 128 queries), tiles innermost.
struct SixWarpParams {
  TensorMap q;  ///< (column, head, position, batch)
  TensorMap k;  ///< (column, key, KV head, batch)
  TensorMap v;  ///< as K; transposed: (key, column, KV head, batch)
  AttentionOutputs outputs;
  AttentionShape shape;
  Divisor tiles_per_head;
  Divisor heads;
};

/// What sm100-prefill is compiled for, and the shared and tensor memory that it adds to its loaders'.
struct Sm100PrefillConfig {
  enum Signal : int { kScoresFull, kProbsFull, kFactorsFull, kFactorsEmpty, kOutputReady, kOutputFull, kSignals };

  static constexpr int kSoftmaxRegisters = 192;
  static constexpr int kCorrectionRegisters = 80;
  static constexpr int kIssuerRegisters = 48;

  PrefillLayout layout;
  int poly_eighths;  ///< of the exponentials, computed by polynomial

  /// A softmax warpgroup for each Q subtile, then the correction warpgroup, then the one that issues loads and MMAs.
  constexpr int threads() const { return (layout.subtiles + 2) * kWarpgroupThreads; }

  /// P overwrites the first half of its S.
  constexpr int scores_column(int subtile) const { return subtile * kUmmaKeys; }
  constexpr int output_column(int subtile) const {
    return scores_column(layout.subtiles) + subtile * layout.operands.o_columns();
  }
  constexpr int tmem_columns_used() const { return output_column(layout.subtiles); }

  constexpr int signal_offset(int subtile, int signal) const {
    return layout.shared_bytes() + (subtile * kSignals + signal) * kMbarrierBytes;
  }
  /// One fp32 for each row.
  constexpr int factors_offset(int subtile) const {
    return signal_offset(layout.subtiles, 0) + subtile * kUmmaRows * 4;
  }
  constexpr int tmem_slot_offset() const { return factors_offset(layout.subtiles); }
  constexpr int shared_bytes() const { return tmem_slot_offset() + kTmemSlotBytes; }
};

}  // namespace fmha::abi
