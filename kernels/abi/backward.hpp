#pragma once

#include "abi/attention.hpp"
#include "abi/operands.hpp"
#include "abi/pair_tables.hpp"

namespace fmha::abi {

/// Which queries of one sequence see which keys.
struct alignas(16) Band {
  i32 queries;
  i32 keys;
  i32 diagonal;  ///< query i sees the keys up to i + diagonal
  i32 window;    ///< and only the last so many of them

  constexpr i32 own_key(i32 query) const { return query + key_of_first_query(queries, keys); }
  constexpr i32 key_begin(i32 query) const {
    return max(query + diagonal + 1 - window, kChunkKeys > 0 ? max(start_of_chunk(own_key(query)), 0) : 0);
  }
  constexpr i32 key_end(i32 query) const {
    return min(query + diagonal + 1, kChunkKeys > 0 ? min(start_of_chunk(own_key(query)) + kChunkKeys, keys) : keys);
  }
  constexpr i32 query_begin(i32 key) const {
    return max(key - diagonal, kChunkKeys > 0 ? max(start_of_chunk(key) - own_key(0), 0) : 0);
  }
  constexpr i32 query_end(i32 key) const {
    return min(key - diagonal + window,
               kChunkKeys > 0 ? min(start_of_chunk(key) + kChunkKeys - own_key(0), queries) : queries);
  }
  /// The keys outside these are seen by no query, and may hold NaN.
  constexpr i32 seen_begin() const { return key_begin(0); }
  constexpr i32 seen_end() const { return queries > 0 ? key_end(queries - 1) : 0; }
};

/// One KV tile of one KV head, and the Q tiles that see it.
struct alignas(16) BackwardItem {
  Band band;
  i32 batch_kv_head;
  i32 key;
  i32 q_begin;  ///< both are multiples of the Q tile
  i32 q_end;
};

/// Under a pair mask, each KV tile has a row of PairTables with this for each Q tile, and for one past the last.
/// An item's first and last Q tiles are then both taken.
struct StepCell {
  enum Word : int { kQueriesBefore, kPrevious, kTurn, kFlags, kWords };
  static constexpr int kMaskedKeys = 64;
  static constexpr u32 kTaken = 1;
  static constexpr u32 kLastTurn = 2;  ///< no later KV tile takes this Q tile
  static constexpr u32 kMasked = 4;    ///< shifted left for each 64 keys: they have a hidden pair, or end early

  i32 queries_before;  ///< in the earlier Q tiles that are taken
  i32 previous;        ///< where the last of those starts; negative if there is none
  i32 turn;            ///< how many earlier KV tiles take this Q tile
  u32 flags;
};

/// The queries of a KV tile that would end late are split among several items. All but the last piece leave their dK
/// and dV in a slot, in fp32, and the last adds those to its own.
struct Split {
  i32 first_slot;
  i32 piece;
  i32 pieces = 1;
};

struct SplitSlots {
  static constexpr int kCounters = 16;  ///< for each slot: one for each warp that joins on its own

  u64 sums;
  u64 counters;
  i32 slot_bytes;
};

/// What each query needs from the forward pass, as fp32 in blocks of 64 queries: first -LSE log2(e), which is -inf for
/// padding and for a query that sees nothing, and then D = dO . O.
struct RowStats {
  static constexpr int kQueries = 64;
  static constexpr int kHalfBytes = kQueries * sizeof(float);
  static constexpr int kBytes = 2 * kHalfBytes;

  u64 address;
  i32 blocks_per_head;

  constexpr i64 block_index(i32 batch_head, i32 query) const {
    return i64{batch_head} * blocks_per_head + query / kQueries;
  }
  constexpr u64 block(i32 batch_head, i32 query) const { return address + block_index(batch_head, query) * kBytes; }
  /// Of 16 queries, the four whose columns a thread holds in an accumulator lie together.
  static constexpr int offset(i32 query) {
    return (query % kQueries / 16 * 16 + query / 2 % 4 * 4 + query / 8 % 2 * 2 + query % 2) * sizeof(float);
  }
};

/// Of sm90-backward's sums of dQ, those for one block of RowStats.
struct SumBlock {
  i32 bytes;
  i32 cleared_bytes;  ///< by the first launch
};

struct BackwardParams {
  GlobalTensor q, k, v, o, lse, d_o, dq, dk, dv;
  RowStats stats;
  Band band;  ///< of the longest sequence
  u64 bands;  ///< a ragged batch's table of them
  u64 turns;  ///< sm90-backward: two counters for each block of `stats`
  u64 sinks, dsinks;
  u64 sums;  ///< sm90-backward: the fp32 sums of dQ, a part for each consumer of each Q tile
  SumBlock sum_block;
  i32 batch, heads, group;
  float scale;
  float scale_log2;  ///< as in AttentionShape, as is the next
  float cap_slope;
};

struct PlainBackwardParams {
  BackwardParams common;
  PairTables pairs;  ///< CellSkips along the other side
};

constexpr int kPrepareThreads = 128;
constexpr int kSinkThreads = 256;

/// sm80-backward's shared memory: its own rows of two matrices, and as many rows of the other two as it takes in a
/// step.
struct PlainBackwardLayout {
  static constexpr int kOwnRows = 64;
  static constexpr int kThreads = 128;
  enum Pass : int { kDq, kDkDv, kDk, kDv };

  int hd;
  int hdv;

  static constexpr int columns(int head_dim) { return align_up(head_dim, 16); }
  /// An odd number of 16-byte chunks, so that ldmatrix meets no bank twice.
  static constexpr int pitch(int head_dim) { return columns(head_dim) * kElementBytes + 16; }
  /// Otherwise the registers do not hold both gradients.
  constexpr bool joins_dk_dv() const { return columns(hd) + columns(hdv) <= 256; }
  constexpr int other_rows() const { return columns(hd) + columns(hdv) <= 128 ? 64 : 32; }
  constexpr int shared_bytes() const { return (kOwnRows + other_rows()) * (pitch(hd) + pitch(hdv)); }
};

}  // namespace fmha::abi
