#pragma once

#include "abi/attention.hpp"
#include "abi/operands.hpp"

namespace fmha::abi {

/// Which queries of one sequence see which keys.
struct alignas(16) Band {
  i32 queries;
  i32 keys;
  i32 diagonal;  ///< query i sees the keys up to i + diagonal
  i32 window;    ///< and only the last so many of them

  constexpr i32 key_begin(i32 query) const { return max(query + diagonal + 1 - window, 0); }
  constexpr i32 key_end(i32 query) const { return min(query + diagonal + 1, keys); }
  constexpr i32 query_begin(i32 key) const { return max(key - diagonal, 0); }
  constexpr i32 query_end(i32 key) const { return min(key - diagonal + window, queries); }
  /// The keys outside these are seen by no query, and may hold NaN.
  constexpr i32 seen_begin() const { return key_begin(0); }
  constexpr i32 seen_end() const { return queries > 0 ? key_end(queries - 1) : 0; }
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

struct BackwardParams {
  GlobalTensor q, k, v, o, lse, d_o, dq, dk, dv;
  RowStats stats;
  Band band;  ///< of the longest sequence
  u64 bands;  ///< a ragged batch's table of them
  u64 turns;  ///< sm90-backward: two counters for each block of `stats`, and then the tickets
  u64 sinks, dsinks;
  i32 batch, heads, group;
  float scale;
  float scale_log2;  ///< as in AttentionShape, as is the next
  float cap_slope;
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
