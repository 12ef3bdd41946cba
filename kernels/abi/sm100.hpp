#pragma once

#include "abi/decode.hpp"
#include "abi/prefill.hpp"

namespace fmha::abi {

constexpr int kUmmaRows = 128;  ///< tcgen05.mma's M, and the lanes of tensor memory
constexpr int kUmmaKeys = 128;  ///< in a KV tile
constexpr int kTmemColumns = 512;
constexpr int kTmemSlotBytes = 8;  ///< where tcgen05.alloc leaves its address, padded

/// The six-warp pipeline that sm100-6warp is built on, and its shared and tensor memory.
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

}  // namespace fmha::abi
