#pragma once

#include "abi/stored_ds.hpp"

namespace fmha::abi {

/// sm100-backward, with the shared memory of its first kernel. K comes first.
struct Sm100BackwardLayout : StoredDsLayout {
  /// Above head dim 128, tensor memory holds only one of the gradients beside S and dP.
  enum Gradients : int { kDv = 1, kDk = 2, kBoth = 3 };

  static constexpr int kSide = 2 * kPart;  ///< the keys of a CTA, and the queries of a step
  static constexpr int kKeysThreads = 4 * kWarpgroupThreads;
  static constexpr int kQueriesThreads = kWarpgroupThreads + 2 * kWarpThreads;
  static constexpr int kStatsStages = 2;
  static constexpr int kStatsBytes = kSide / kPart * RowStats::kBytes;
  static constexpr int kSignals = 16;

  Gradients gradients;

  constexpr bool fits_both() const { return qk().columns + v().columns <= 256; }
  constexpr bool has(Gradients which) const { return gradients & which; }

  constexpr Panels own_k() const { return {kSide, qk().columns}; }
  constexpr Panels own_v() const { return {kSide, has(kDk) ? v().columns : 0}; }
  /// A CTA holds half of each B operand: half the rows for S and dP, and half the columns for dK and dV.
  static constexpr Panels half_columns(Panels matrix) {
    return {kSide, align_up(matrix.columns / 2, Panels::kColumns)};
  }
  constexpr int slot_bytes() const { return max(half_columns(qk()).bytes(), half_columns(v()).bytes()); }

  constexpr int slots_offset() const { return own_k().bytes() + own_v().bytes(); }
  constexpr int slots() const { return min(8, ((224 << 10) - slots_offset()) / slot_bytes()); }
  constexpr int stats_offset() const { return slots_offset() + slots() * slot_bytes(); }
  constexpr int barriers_offset() const { return stats_offset() + kStatsStages * kStatsBytes; }
  constexpr int signals_offset() const { return barriers_offset() + ring_barrier_bytes(2 + slots() + kStatsStages); }
  constexpr int keys_shared_bytes() const { return signals_offset() + kSignals * kMbarrierBytes; }
  /// A ring of two accumulators, and the address of tensor memory.
  constexpr int queries_shared_bytes() const { return dq_end_offset() + ring_barrier_bytes(2) + kMbarrierBytes; }
};

}  // namespace fmha::abi
