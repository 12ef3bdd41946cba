#pragma once

#include "abi/pair_tables.hpp"
#include "abi/sm100.hpp"
#include "abi/work_list.hpp"

namespace fmha::abi {

/// One KV tile of K or V in shared memory, as it is stored: panels of rows under the swizzle of their width, and then
/// each row's block scales.
struct StoredTile {
  int rows;
  int row_bytes;
  int width_bytes;  ///< of a panel
  int scale_bytes;  ///< of a row

  constexpr int panels() const { return ceil_div(row_bytes, width_bytes); }
  constexpr int panel_bytes() const { return rows * width_bytes; }
  constexpr int data_bytes() const { return panels() * panel_bytes(); }
  constexpr int bytes() const { return align_up(data_bytes() + rows * scale_bytes, Panels::kAlignmentBytes); }

  constexpr u32 offset(u32 row, u32 byte) const {
    const u32 swizzle = row * width_bytes / Panels::kRowBytes * 16 % width_bytes;
    return byte / width_bytes * panel_bytes() + row * width_bytes + (byte % width_bytes ^ swizzle);
  }
  constexpr u32 scales_offset(u32 row) const { return data_bytes() + row * scale_bytes; }
};

/// What sm100-decode is compiled for, and the warps, shared memory and tensor memory that follow from it.
///
/// Its products are transposed: S^T = K Q^T and O^T = V^T P^T. So a lane of tensor memory has a key of S or a column of
/// O, and the few query rows are the MMAs' N.
///
/// Two narrow KV heads that lie side by side can count as one, whose `operands` are twice as wide. A row of Q then has
/// zeros under the other head's columns, and a row of O drops them.
struct Sm100DecodeConfig {
  static constexpr int kGroupRows = 16;     ///< the most query rows of one softmax warpgroup
  static constexpr int kSpanColumns = 128;  ///< of K or V, in one slot of tensor memory or one MMA of V^T P^T
  static constexpr int kSlotColumns = 64;

  static constexpr int kScoreBuffers = 2;
  static constexpr int kQueryScales = 4;  ///< so many items can lie between the loader of Q and the softmax
  static constexpr int kStripBytes = 16;
  static constexpr int kUnitBytes = 32;
  static constexpr int kMaxStages = 8;

  /// The warps that follow the warpgroups. The four busy ones each have a scheduler.
  enum Helper : int { kKeyLoader, kValueLoader, kScoresIssuer, kValuesIssuer, kQueryLoader, kStorer, kHelpers };

  /// Each has a barrier for each buffer of S.
  enum Signal : int { kScoresFull, kProbsFull, kOutputFull, kSignals };

  Operands operands;
  int tile_heads = 1;
  int tile_m;
  int tile_n;
  int stages;   ///< of K, and of V
  int buffers;  ///< of Q, and of P
  int cluster;
  int box_rows;             ///< the keys that one TMA instruction loads
  bool has_storer = false;  ///< results are staged in shared memory, and a warp of their own stores them

  /// An MMA cannot mix widths, so an fp8 or NVFP4 cache goes through registers into tensor memory.
  constexpr bool widens() const { return operands.kv_element != operands.element || operands.is_packed(); }
  /// Only fp16 has instructions that widen, so a bf16 Q is scaled and converted to that.
  constexpr Element scores_element() const { return widens() ? Element::kFp16 : operands.element; }
  constexpr int element_bytes() const { return bytes_of(operands.element); }

  /// Of a row of Q, and of O, in global memory.
  constexpr int q_row_bytes() const { return operands.hd / tile_heads * element_bytes(); }
  constexpr int o_columns() const { return operands.hdv / tile_heads; }

  constexpr int softmax_groups() const { return ceil_div(tile_m, kGroupRows); }
  constexpr int group_rows() const { return min(tile_m, kGroupRows); }
  /// Widening NVFP4 V takes longest, so two warpgroups take turns at it, each on its own stages, if the registers
  /// allow.
  constexpr int value_groups() const {
    return operands.is_packed() && softmax_groups() == 1 && stages % 2 == 0 ? 2 : 1;
  }
  constexpr int widening_groups() const { return widens() ? 1 + value_groups() : 0; }
  constexpr int first_helper() const { return (softmax_groups() + widening_groups()) * kWarpgroupWarps; }
  constexpr int threads() const { return (first_helper() + kHelpers) * kWarpThreads; }

  /// The splits that a lane of a merge loads at once, as the registers allow. A piece's lanes take up to 16 in all.
  constexpr int merge_batch() const {
    return min(16 / merge_lanes(), threads() <= 384 ? 16 : threads() <= (operands.ragged ? 512 : 768) ? 8 : 4);
  }

  /// The storer leaves its merges to all warpgroups, which have no other work by then.
  constexpr int merge_threads() const {
    return (softmax_groups() + has_storer * widening_groups()) * kWarpgroupThreads;
  }
  /// Where there are more of those than pieces, so many lanes share out the splits of a piece.
  constexpr int merge_lanes() const {
    const int spare = merge_threads() / (tile_m * o_columns() / kPieceColumns);
    return !has_storer || spare < 2 ? 1 : spare < 4 ? 2 : 4;
  }

  /// The columns that a warpgroup has of S and of each span of O.
  constexpr int group_columns() const { return align_up(group_rows(), kStripBytes / element_bytes()); }
  constexpr int n() const { return softmax_groups() * group_columns(); }
  constexpr int k_steps() const { return operands.q(1).steps(); }
  constexpr int k_spans() const { return ceil_div(operands.hd, kSpanColumns); }
  constexpr int v_spans() const { return ceil_div(operands.hdv, kSpanColumns); }
  /// The M of a span of O. It never ends within a row of the swizzle, which has 128 columns of fp8.
  constexpr int span_m(int span) const {
    const bool is_narrow = operands.hdv - span * kSpanColumns <= kSpanColumns / 2;
    return is_narrow && (element_bytes() == 2 || operands.v_transposed) ? kUmmaRows / 2 : kUmmaRows;
  }

  constexpr StoredTile k() const { return stored(operands.hd); }
  constexpr StoredTile v() const {
    if (!operands.v_transposed) return stored(operands.hdv);
    return {operands.o_columns(), tile_n * element_bytes(), Panels::kRowBytes, 0};
  }

  /// From global memory, for a KV tile.
  constexpr int loaded_bytes() const {
    return k().rows * (k().row_bytes + k().scale_bytes) + v().rows * (v().row_bytes + v().scale_bytes);
  }

  // Columns of tensor memory.
  constexpr int scores_column(int buffer) const { return buffer * n(); }
  constexpr int output_column(int span) const { return scores_column(kScoreBuffers) + span * n(); }
  constexpr int first_slot_column() const { return align_up(output_column(v_spans()), kSlotColumns); }

  /// Of widened K or V.
  constexpr int slots(bool of_values) const { return of_values ? 2 * value_groups() : 2; }
  constexpr int slot_column(bool of_values, int slot) const {
    return first_slot_column() + (of_values * slots(false) + slot) * kSlotColumns;
  }
  /// An allocation is a power of two.
  constexpr int tmem_columns() const {
    int columns = 32;
    while (columns < (widens() ? kTmemColumns : output_column(v_spans()))) columns *= 2;
    return columns;
  }

  // Shared memory. Q and P have no swizzle: a strip of Q has 16 bytes of each row, and one of P has 8 keys.
  constexpr int q_strip_bytes() const { return n() * kStripBytes; }
  constexpr int p_strip_bytes() const { return 8 * n() * element_bytes(); }
  constexpr int k_offset(int stage) const { return stage * k().bytes(); }
  constexpr int v_offset(int stage) const { return k_offset(stages) + stage * v().bytes(); }
  constexpr int q_offset(int buffer) const { return v_offset(stages) + buffer * 2 * k_steps() * q_strip_bytes(); }
  constexpr int p_offset(int buffer) const { return q_offset(buffers) + buffer * tile_n / 8 * p_strip_bytes(); }
  /// In a cluster, a row is finished by the CTA whose rank is its remainder, from what the others send there.
  constexpr int inbox_rows() const { return cluster > 1 ? ceil_div(tile_m, cluster) : 0; }
  constexpr int inbox_log_sum_offset() const { return o_columns() * 4; }
  constexpr int inbox_offset(int sender, int row) const {
    return p_offset(buffers) + (sender * inbox_rows() + row) * (inbox_log_sum_offset() + kPieceValueBytes);
  }
  /// A row of a split's result is fp32. The log-sums follow the rows.
  constexpr int staged_row_bytes(bool is_split) const { return o_columns() * (is_split ? 4 : kElementBytes); }
  constexpr int staging_offset() const { return inbox_offset(cluster, 0); }
  constexpr int staged_log_sums_offset() const {
    return staging_offset() + has_storer * tile_m * staged_row_bytes(true);
  }
  /// The units that the CTA merges in the end, which can be its first and its last, and then their count.
  constexpr int merge_offset(int index) const {
    return staged_log_sums_offset() + has_storer * (n() * 4 + index * kUnitBytes);
  }
  /// An fp32 from each warp for each row: the maxima, the sums and the references.
  constexpr int exchange_offset(int which, int row) const {
    return merge_offset(3) + (which * n() + row) * kWarpgroupWarps * 4;
  }
  /// Each warp that widens NVFP4 V has room for the 16-bit scales of two blocks of each key.
  constexpr int warp_scales_offset(int warp) const {
    return exchange_offset(3, 0) + operands.is_packed() * warp * tile_n * 2 * kElementBytes;
  }
  /// Four fp32 for each item: the scales of Q, K and V, and that of Q's conversion.
  constexpr int query_scales_offset() const { return warp_scales_offset(value_groups() * kWarpgroupWarps); }
  constexpr int tmem_slot_offset() const { return query_scales_offset() + kQueryScales * 16; }
  /// A word that nothing reads, in the padding of that slot.
  constexpr int spare_word_offset() const { return tmem_slot_offset() + 4; }
  constexpr int stage_barriers_offset(bool of_values) const {
    return tmem_slot_offset() + kTmemSlotBytes + of_values * ring_barrier_bytes(stages);
  }
  constexpr int slot_barriers_offset(bool of_values) const {
    return stage_barriers_offset(true) + ring_barrier_bytes(stages) + of_values * ring_barrier_bytes(slots(false));
  }
  constexpr int q_barriers_offset() const { return slot_barriers_offset(true) + ring_barrier_bytes(slots(true)); }
  constexpr int signal_offset(int signal) const {
    return q_barriers_offset() + ring_barrier_bytes(buffers) + signal * kScoreBuffers * kMbarrierBytes;
  }
  constexpr int inbox_barrier_offset() const { return signal_offset(kSignals); }
  constexpr int staging_barriers_offset() const { return inbox_barrier_offset() + kMbarrierBytes; }
  constexpr int merges_barrier_offset() const { return staging_barriers_offset() + ring_barrier_bytes(1); }
  constexpr int shared_bytes() const { return merges_barrier_offset() + kMbarrierBytes; }

 private:
  constexpr StoredTile stored(int columns) const {
    const int bits = operands.is_packed() ? 4 : 8 * bytes_of(operands.kv_element);
    const int row_bytes = columns * bits / 8;
    int width_bytes = widens() ? Panels::kColumns * bits / 8 : Panels::kRowBytes;
    // A box must start on a multiple of 128 bytes.
    while (width_bytes < min(row_bytes, Panels::kRowBytes) || width_bytes * box_rows < Panels::kRowBytes)
      width_bytes *= 2;
    return {tile_n, row_bytes, width_bytes, operands.is_packed() ? Packing::nvfp4(columns).scale_row_bytes : 0};
  }
};

/// Sequences of one shape, from `batch` on. A *unit* is a tile of one KV head's packed rows. The KV tiles of all units
/// are numbered in one line, of which each CTA takes a stretch.
struct alignas(16) UnitRun {
  i32 queries;
  i32 keys;
  i32 diagonal;
  i32 batch;
  Divisor unit_tiles;  ///< a unit's length on the line
  i32 begin;
  Divisor row_tiles;  ///< of a KV head
  i32 end;
};

/// A CTA's part of a ragged batch's line. Only its first and its last unit can be shared with other CTAs.
struct Stretch {
  UnitRun run;  ///< the one in which it begins
  i32 run_index;
  i32 begin;
  i32 end;
  i32 first_sharer;    ///< the CTA in which its first unit begins
  i32 first_unit_end;  ///< one past the CTA in which that unit ends
  i32 last_unit_end;   ///< likewise for its last unit
  i32 padding[2] = {};
};

struct Sm100DecodeParams {
  TensorMap k;
  TensorMap v;
  // Unless the batch is ragged:
  UnitRun run;      ///< the only one
  Divisor stretch;  ///< the KV tiles of a cluster
  i32 cta_tiles;    ///< and of a CTA
  i32 tiles;        ///< of the whole line

  Divisor kv_heads;
  AttentionShape shape;
  GlobalTensor q;
  AttentionOutputs outputs;
  Pages pages;
  u64 runs;            ///< of a ragged batch
  u64 stretches;       ///< likewise, one for each CTA
  u64 k_block_scales;  ///< of NVFP4
  u64 v_block_scales;
  Partials partials;  ///< two splits for each cluster, since only its first and its last unit can be split
  u64 arrivals;       ///< a u32 for each CTA; zero between calls
  PairTables pairs;   ///< a TileList for each unit, whose entries are then its KV tiles on the line
};

}  // namespace fmha::abi
