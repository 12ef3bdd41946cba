#pragma once

#include "abi/backward.hpp"

namespace fmha::abi {

struct Sm90BackwardItem {
  BackwardItem tile;
  Split split;
  union {
    i32 defers;      ///< it adds to a dQ that it would complete, and leaves writing that to a later item
    u32 first_cell;  ///< under a pair mask, where none defers: of its StepCell. The loader has no registers to find it
  };
  BackwardItem deferred;  ///< the Q tiles that an earlier item has left to this one
};

struct Sm90BackwardParams {
  TensorMap q, k, v, d_o;
  BackwardParams common;
  u64 items;  ///< in the order in which CTAs draw them
  u64 tickets;
  SplitSlots slots;
  i32 item_count;
  u32 last_ticket;  ///< each CTA draws one more than its items
  Divisor heads, kv_heads;
  PairTables pairs;  ///< StepCell
};

struct Sm90BackwardLayout {
  static constexpr int kConsumers = 2;
  static constexpr int kThreads = (1 + kConsumers) * kWarpgroupThreads;
  static constexpr int kPart =
      RowStats::kQueries;  ///< the keys of a consumer; the queries of one MMA; each side of a part of dQ
  static constexpr int kKeys = 128;
  static constexpr int kSumBytes = kPart * kPart * sizeof(float);
  static constexpr int kStages = 3;
  static constexpr int kDsStages = 2;
  static constexpr int kItemStages = 2;
  static constexpr int kTurnStages = 2;
  static constexpr int kStepBytes = 8;

  int hd;
  int hdv;

  constexpr int qk_columns() const { return align_up(max(hd, hdv), Panels::kColumns); }
  constexpr int v_columns() const { return align_up(hdv, Panels::kColumns); }
  /// Narrow heads leave registers for V, and for a Q tile of two parts.
  constexpr bool is_narrow() const { return qk_columns() == Panels::kColumns; }
  constexpr int queries() const { return is_narrow() ? 2 * kPart : kPart; }

  constexpr Panels k() const { return {kKeys, qk_columns()}; }
  constexpr Panels v() const { return {kKeys, v_columns()}; }
  constexpr Panels q() const { return {queries(), qk_columns()}; }
  constexpr Panels d_o() const { return {queries(), v_columns()}; }
  /// Transposed, as the consumers compute it.
  constexpr Panels ds() const { return {kKeys, queries()}; }
  constexpr int stats_bytes() const { return queries() / RowStats::kQueries * RowStats::kBytes; }
  /// Of a split tile's dK and dV.
  constexpr int slot_bytes() const { return kKeys * (qk_columns() + v_columns()) * int{sizeof(float)}; }

  constexpr int k_offset() const { return 0; }
  constexpr int q_offset() const { return k().bytes(); }
  constexpr int do_offset() const { return q_offset() + kStages * q().bytes(); }
  constexpr int sums_offset() const { return do_offset() + kStages * d_o().bytes(); }
  constexpr int ds_offset() const { return sums_offset() + kConsumers * kSumBytes; }
  /// A narrow V moves to registers before the first dS is written, so it needs no room of its own.
  constexpr int v_offset() const { return ds_offset() + (is_narrow() ? 0 : kDsStages * ds().bytes()); }
  constexpr int stats_offset() const {
    return ds_offset() + kDsStages * ds().bytes() + (is_narrow() ? 0 : v().bytes());
  }
  constexpr int items_offset() const { return stats_offset() + kStages * stats_bytes(); }
  constexpr int steps_offset() const { return items_offset() + kItemStages * int{sizeof(Sm90BackwardItem)}; }
  constexpr int turns_offset() const { return steps_offset() + kStages * kStepBytes; }
  constexpr int barriers_offset() const { return turns_offset() + kConsumers * kTurnStages * kStepBytes; }
  constexpr int shared_bytes() const {
    return barriers_offset() + ring_barrier_bytes(kItemStages + 1 + kStages + kDsStages) +
           kConsumers * (ring_barrier_bytes(1 + kTurnStages) + kMbarrierBytes);
  }
};

}  // namespace fmha::abi
