#pragma once

#include "abi/sm100.hpp"
#include "abi/work_list.hpp"

namespace fmha::abi {

/// What sm100-latent is compiled for, and the shared and tensor memory that follow from it.
///
/// 128 rows of 512 fp32 would fill tensor memory, so a CTA has 64 rows. Its MMAs are `.ws`, or those of a pair with an
/// M of 128. Both fold a result: the left half of its N columns goes to lanes 0 to 63, and the right half to lanes 64
/// to 127. And each half of the lanes has its own A.
///
/// Q K uses that to keep Q in tensor memory just once: each half of the lanes has half of Q's panels. B has the keys
/// twice, with a panel for each half of the lanes, so each half gets a part of every score. Alone, the lower lanes have
/// the even panels. In a pair they have the first four, and each CTA supplies one half of B. It thus loads only half of
/// each key, for both Q K and P V.
struct Sm100LatentConfig {
  static constexpr int kSide = 64;  ///< query rows in a CTA, and keys in a KV tile
  static constexpr int kHalves = kUmmaRows / kSide;
  static constexpr int kPanelBytes = kSide * Panels::kRowBytes;
  static constexpr int kSpanColumns = 256;  ///< the N of P V
  static constexpr int kSpanPanels = kSpanColumns / Panels::kColumns;
  static constexpr int kMostPanels = 8;
  static constexpr int kMaxStages = 6;
  static constexpr int kOrders = 6;
  static constexpr int kOrderBytes = 16 + kSide * 4;

  /// Four threads share a row: two in each half of the lanes.
  static constexpr int kRowWarps = 2 * kWarpgroupWarps;
  /// The warps that follow the loaders, in a warpgroup of their own.
  enum Helper : int { kIssuer, kIndexer, kStorer };
  enum Signal : int { kScoresFull, kScoresEmpty, kProbsFull, kOutputFull = kProbsFull + 2, kStaged, kStored, kSignals };

  Operands operands;
  int stages;
  int cluster;

  /// Anything but 16-bit keys goes through registers. Two warpgroups then take turns, to have two KV tiles in flight.
  constexpr bool converts() const { return operands.is_packed() || operands.kv_element == Element::kE4m3; }
  constexpr int loader_groups() const { return converts() ? 2 : 1; }
  constexpr int first_helper() const { return kRowWarps + loader_groups() * kWarpgroupWarps; }
  constexpr int threads() const { return (first_helper() + kWarpgroupWarps) * kWarpThreads; }

  /// Of Q and K: an even number. A ninth is the *tail*, whose two halves of 32 columns lie under the 64-byte swizzle.
  constexpr int panels() const { return min(align_up(ceil_div(operands.hd, Panels::kColumns), kHalves), kMostPanels); }
  constexpr bool has_tail() const { return operands.hd > kMostPanels * Panels::kColumns; }
  constexpr int spans() const { return ceil_div(operands.hdv, kSpanColumns); }
  constexpr bool can_pair() const {
    return operands.shared_kv && operands.o_columns() == kMostPanels * Panels::kColumns;
  }

  // Columns of tensor memory. O comes first, span after span.
  constexpr int scores_column() const { return spans() * kSpanColumns / kHalves; }
  constexpr int queries_column() const { return scores_column() + kSide; }

  // A slot of the ring holds a KV tile. Or it holds Q, and after that the O of the item before; a pair needs two for
  // that.
  constexpr int slot_panels() const { return panels() / cluster; }
  /// From K or Q.
  constexpr int tail_offset() const { return slot_panels() * kPanelBytes; }
  /// A V of its own lies before K, so that a P V which is wider than V stays within the slot.
  constexpr int k_offset() const { return operands.shared_kv ? 0 : Panels{kSide, operands.hdv}.bytes(); }
  /// A row of O, or half a row of a split's result, and then its log-sum and padding against bank conflicts.
  constexpr int staged_log_sum_offset() const { return operands.o_columns() * kElementBytes; }
  constexpr int staged_row_bytes() const { return staged_log_sum_offset() + 16; }
  constexpr int staged_rows() const { return kSide / cluster; }
  constexpr int loaded_bytes() const { return k_offset() + tail_offset() + has_tail() * kPanelBytes; }
  /// What P V reads.
  constexpr int value_bytes() const { return spans() * kSpanPanels / cluster * kPanelBytes; }
  constexpr int slot_bytes() const {
    return align_up(max(max(loaded_bytes(), value_bytes()), staged_rows() * staged_row_bytes()),
                    Panels::kAlignmentBytes);
  }
  /// Whether the next Q K can go before a P V, which needs room for the next Q beside a KV tile.
  constexpr bool looks_ahead() const { return stages > cluster; }
  /// Each barrier is always the same group's.
  constexpr int places() const { return stages * loader_groups(); }

  /// P takes the place of the tail, or else has two buffers.
  constexpr int p_offset() const { return stages * slot_bytes(); }
  constexpr int exchange_offset() const { return p_offset() + (has_tail() ? 0 : 2 * kPanelBytes); }
  /// An fp32 for each thread of the rows.
  constexpr int totals_offset() const { return exchange_offset() + kPanelBytes; }
  constexpr int order_offset(int order) const {
    return totals_offset() + kRowWarps * kWarpThreads * 4 + order * kOrderBytes;
  }
  /// A word from each loader warp, which says which of its keys are missing.
  constexpr int missing_offset(int slot) const { return order_offset(kOrders) + slot * kWarpgroupWarps * 4; }
  constexpr int order_barriers_offset() const { return missing_offset(stages); }
  constexpr int slot_barriers_offset() const { return order_barriers_offset() + ring_barrier_bytes(kOrders); }
  constexpr int signal_offset(int signal) const {
    return slot_barriers_offset() + ring_barrier_bytes(places()) + signal * kMbarrierBytes;
  }
  constexpr int tmem_slot_offset() const { return signal_offset(kSignals); }
  constexpr int shared_bytes() const { return tmem_slot_offset() + kTmemSlotBytes; }
};

/// Q, K or V as one long matrix, with a row for each token and head.
struct RowSource {
  /// (column, row), for a 16-bit type. The boxes have one row for gathering, or a loader warp's rows; and the columns
  /// of a panel, or of half the tail.
  TensorMap maps[2][2];
  u64 address;  ///< for fp8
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
