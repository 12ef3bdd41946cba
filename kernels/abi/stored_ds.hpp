#pragma once

#include "abi/backward.hpp"

// The backward pass in two kernels. The first sums dK and dV and stores dS, in blocks of 64 keys by 64 queries. The
// second multiplies those by K. Both run in pairs of CTAs, and each pair has its own list of items.

namespace fmha::abi {

/// An item of the first kernel. Each CTA of the pair takes half its keys.
struct alignas(16) KeysItem {
  BackwardItem tile;
  Split split;
  i32 first_block;  ///< then by query from the last, by head, and by key
};

/// What the second kernel must know of such an item.
struct alignas(16) StoredKeys {
  i32 q_begin;
  i32 q_end;
  i32 first_block;
};

/// An item of the second kernel: 256 queries of one head, against the keys that this round has stored dS for.
struct alignas(16) QueriesItem {
  enum Flag : i32 { kAddsCarry = 1, kKeepsCarry = 2 };  ///< an earlier or a later round has more of their keys

  Band band;
  i32 batch_head;
  i32 query_and_flags;
  i32 key_begin;  ///< a multiple of 64
  i32 key_end;
};

struct StoredDsParams {
  TensorMap q, k, v, d_o;
  BackwardParams common;
  u64 items;   ///< the pairs' first items, their second ones, and so on. A gap has a head of -1
  u64 stored;  ///< StoredKeys for each KV tile of each KV head
  u64 blocks;
  u64 zeros;    ///< a block for the queries that see none of a tile's keys
  u64 carries;  ///< the fp32 sums of dQ between rounds
  SplitSlots slots;
  u32 item_count;
  i32 tiles_per_head;
  Divisor heads, kv_heads, group;
  PairTables pairs;  ///< StepCell. A Q tile that is not taken has no blocks
};

struct StoredDsLayout {
  static constexpr int kPart = RowStats::kQueries;
  static constexpr int kCtas = 2;
  static constexpr int kCtaBlocks = 2;  ///< of queries, in the second kernel
  static constexpr int kItemQueries = kCtas * kCtaBlocks * kPart;
  static constexpr int kBlockBytes = Panels{kPart, kPart}.bytes();

  int hd;
  int hdv;

  /// 64 rows of Q or K, and of dO or V.
  constexpr Panels qk() const { return {kPart, align_up(hd, Panels::kColumns)}; }
  constexpr Panels v() const { return {kPart, align_up(hdv, Panels::kColumns)}; }

  // The second kernel's shared memory. A stage holds 64 keys of K, and then the blocks.
  constexpr int dq_stage_bytes() const { return qk().bytes() + kCtaBlocks * kBlockBytes; }
  constexpr int dq_stages() const { return (200 << 10) / dq_stage_bytes(); }
  constexpr int dq_barriers_offset() const { return dq_stages() * dq_stage_bytes(); }
  /// Where a family's own barriers may follow.
  constexpr int dq_end_offset() const {
    return dq_barriers_offset() + ring_barrier_bytes(dq_stages()) + kMbarrierBytes;
  }

  /// For one block of queries.
  constexpr int carry_bytes() const { return kPart * qk().columns * sizeof(float); }
};

}  // namespace fmha::abi
