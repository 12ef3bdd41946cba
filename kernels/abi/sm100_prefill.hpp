#pragma once

#include "abi/prefill.hpp"
#include "abi/sm100.hpp"

namespace fmha::abi {

/// What sm100-prefill is compiled for, and its shared and tensor memory. Of `layout` it uses the division of the work,
/// and not the offsets: a cluster is a CTA pair here, and each of its CTAs holds half of K and half of V.
struct Sm100PrefillConfig {
  static constexpr int kMaxSlots = 3;
  static constexpr int kNarrowRowBytes = Panels::kRowBytes / 2;
  static constexpr int kTotalBytes = 8;  ///< a row's sum and reference

  /// One barrier for each slot or Q subtile, or for both.
  enum Signal : int {
    kScoresFull = 0,
    kProbsFull = kScoresFull + 2 * kMaxSlots,
    kLateProbsFull = kProbsFull + kMaxSlots,
    kOutputFull = kLateProbsFull + kMaxSlots,
    kOutputEmpty = kOutputFull + 2,
    kTotalsFull = kOutputEmpty + 2,
    kTotalsEmpty = kTotalsFull + 2,
    kTileWanted = kTotalsEmpty + 2,
    kSignals
  };

  PrefillLayout layout;
  int q_buffers;      ///< of a Q subtile each
  int staged_panels;  ///< of O, that can wait in shared memory for TMA; with none, O is stored from registers
  int late_keys;      ///< of a KV tile, whose P is handed over after that of the others
  int poly_eighths;   ///< of the exponentials, computed by polynomial

  /// A softmax warpgroup for each Q subtile, then the one that writes O, then the one that issues loads and MMAs.
  constexpr int threads() const { return (layout.subtiles + 2) * kWarpgroupThreads; }
  constexpr int issuer_registers() const { return layout.subtiles == 2 ? 40 : 80; }
  /// A thread holds a row of O in 16 bits.
  constexpr int epilogue_registers() const {
    if (layout.subtiles == 1) return 216;
    return layout.operands.hdv <= Panels::kColumns ? 72 : 104;
  }
  constexpr int softmax_registers() const {
    return layout.subtiles == 2 ? (512 - issuer_registers() - epilogue_registers()) / 2 : 208;
  }

  /// The N of P V. Each CTA's share of a row of V is whole swizzle atoms. TMA writes from multiples of 128 bytes, so
  /// boxes with an odd number of keys cannot have narrow rows.
  constexpr int o_columns() const {
    const Operands& operands = layout.operands;
    if (operands.v_transposed) return operands.o_columns();
    const int atom_bytes = layout.box_rows % 2 == 0 ? kNarrowRowBytes : Panels::kRowBytes;
    return align_up(operands.o_columns(), layout.cluster * atom_bytes / bytes_of(operands.element));
  }
  /// Of each key, in one CTA.
  constexpr int value_bytes() const { return o_columns() * bytes_of(layout.operands.element) / layout.cluster; }
  /// V's panels have rows of 64 bytes, under the 64-byte swizzle, where those of 128 would not be full.
  constexpr bool has_narrow_v() const {
    return !layout.operands.v_transposed && value_bytes() % Panels::kRowBytes != 0;
  }

  /// A slot holds one step's S, and then its P. A third needs tiles of two steps or more, and a second stage of V.
  constexpr int slots() const {
    return layout.subtiles == 2 && layout.stages > 1 && o_columns() <= Panels::kColumns ? kMaxSlots : 2;
  }
  constexpr int output_column(int subtile) const { return slots() * kUmmaKeys + subtile * o_columns(); }
  constexpr int tmem_columns_used() const { return output_column(layout.subtiles); }

  constexpr Panels k() const { return layout.operands.k(kUmmaKeys / layout.cluster); }
  constexpr int v_bytes() const { return kUmmaKeys * value_bytes(); }
  /// Each warp that writes O has its own.
  constexpr Panels staging() const { return {kWarpThreads, staged_panels * Panels::kColumns}; }
  constexpr int staged_positions() const { return ceil_div(kWarpThreads, layout.pack); }

  /// Q lies at offset 0.
  constexpr int k_offset() const { return q_buffers * layout.q().bytes(); }
  constexpr int v_offset() const { return k_offset() + layout.stages * k().bytes(); }
  constexpr int staging_offset(int warp) const {
    return v_offset() + layout.stages * v_bytes() + warp * staging().bytes();
  }
  constexpr int totals_offset(int subtile) const {
    return staging_offset(kWarpgroupWarps) + subtile * kUmmaRows * kTotalBytes;
  }
  constexpr int tiles_offset() const { return totals_offset(layout.subtiles); }
  constexpr int tile_barriers_offset() const {
    return tiles_offset() + PrefillLayout::kTileSlots * static_cast<int>(sizeof(Tile));
  }
  constexpr int q_barriers_offset() const {
    return tile_barriers_offset() + ring_barrier_bytes(PrefillLayout::kTileSlots);
  }
  constexpr int k_barriers_offset() const { return q_barriers_offset() + ring_barrier_bytes(q_buffers); }
  constexpr int v_barriers_offset() const { return k_barriers_offset() + ring_barrier_bytes(layout.stages); }
  constexpr int signal_offset(int signal) const {
    return v_barriers_offset() + ring_barrier_bytes(layout.stages) + signal * kMbarrierBytes;
  }
  constexpr int tmem_slot_offset() const { return signal_offset(kSignals); }
  constexpr int shared_bytes() const { return tmem_slot_offset() + kTmemSlotBytes; }

  /// A warp's result for a split is [vector][row]: O in fp32, four columns to a vector, and then the log-sum.
  constexpr int cluster_warps() const { return layout.cluster * layout.subtiles * kWarpgroupWarps; }
  constexpr int log_sum_vector() const { return layout.operands.hdv / 4; }
  constexpr int partial_bytes() const { return (log_sum_vector() + 1) * kWarpThreads * 16; }

  /// The merge's grid is (split tile, warp of its cluster, run of columns), and a thread has one vector of one row.
  static constexpr int kMergedVectors = 8;
  static constexpr int kMergeThreads = kMergedVectors * kWarpThreads;
};

}  // namespace fmha::abi
