#pragma once

#include "abi/arithmetic.hpp"

// A kernel is compiled for these only where they matter. The host never asks which keys a kernel's query sees.
#ifndef FMHA_CHUNK
#define FMHA_CHUNK 0
#endif
#ifndef FMHA_TOP_LEFT
#define FMHA_TOP_LEFT 0
#endif

namespace fmha::abi {

constexpr i32 kChunkKeys = FMHA_CHUNK;  ///< if not 0, a query sees only the chunk that it lies in

/// The key beside which a sequence's first query lies. It may be negative.
constexpr i32 key_of_first_query(i32 queries, i32 keys) { return FMHA_TOP_LEFT ? 0 : keys - queries; }

constexpr i32 start_of_chunk(i32 key) {
  constexpr i32 kSize = kChunkKeys > 0 ? kChunkKeys : 1;
  return key - (key % kSize + kSize) % kSize;
}

/// The fields of AttentionShape that differ between the sequences of a ragged batch.
struct alignas(16) Sequence {
  i32 queries;
  i32 keys;
  i32 diagonal;
};

/// The part of a problem that kernels read at run time.
struct AttentionShape {
  i32 queries;
  i32 keys;          ///< that some query can see; later ones are never read, and may hold NaN
  i32 diagonal;      ///< query i sees the keys up to i + diagonal
  Divisor group;     ///< query heads for each KV head
  float scale_log2;  ///< the softmax scale times log2(e); positive. With a softcap, the cap times log2(e).
  float cap_slope;   ///< with a softcap: 2 log2(e) scale / cap
  i32 window;        ///< the most keys that a query sees
  i32 first_key;     ///< of the sequence, that is key 0 here
  u64 sinks;         ///< an fp32 logit for each head
  u64 scales;        ///< with fp8: three fp32, by which Q, K and V are to be multiplied

  /// Query `position` sees the keys before this one. It may be negative.
  constexpr i32 key_end(i32 position) const {
    const i32 end = min(position + diagonal + 1, keys);
    return kChunkKeys > 0 ? min(end, chunk_begin(position) + kChunkKeys) : end;
  }
  /// With a window or chunks, it sees none before this one. It may be negative too.
  constexpr i32 key_begin(i32 position) const {
    const i32 begin = position + diagonal + 1 - window;
    return kChunkKeys > 0 ? max(begin, chunk_begin(position)) : begin;
  }
  /// The other way round: no query before this one sees `key`. It may be negative.
  constexpr i32 query_begin(i32 key) const {
    return kChunkKeys > 0 ? max(key - diagonal, first_query_of_chunk(key)) : key - diagonal;
  }
  /// With a window or chunks, none from this one on does.
  constexpr i32 query_end(i32 key) const {
    const i32 end = key - diagonal + window;
    return kChunkKeys > 0 ? min(end, first_query_of_chunk(key) + kChunkKeys) : end;
  }
  constexpr i32 first_query_of_chunk(i32 key) const { return start_of_chunk(first_key + key) - own_key(0); }
  /// The key beside which a query lies, counted from the first of the whole sequence.
  constexpr i32 own_key(i32 position) const { return position + key_of_first_query(queries, first_key + keys); }
  constexpr i32 chunk_begin(i32 position) const { return start_of_chunk(own_key(position)) - first_key; }

  constexpr AttentionShape of(const Sequence& sequence) const {
    AttentionShape shape = *this;
    shape.queries = sequence.queries;
    shape.keys = sequence.keys;
    shape.diagonal = sequence.diagonal;
    return shape;
  }
};

/// A tensor in global memory. Rows are contiguous, and each starts on 16 bytes.
struct GlobalTensor {
  u64 address;
  i64 batch_bytes;
  i64 head_bytes;
  i64 row_bytes;

  constexpr u64 row_address(i32 batch, i32 head, i32 row) const {
    return address + batch * batch_bytes + head * head_bytes + row * row_bytes;
  }
};

/// The batch stride of K and V is that of a page. Unless they are paged, each sequence is one page, and there is no
/// table.
struct Pages {
  u64 table;  ///< i32 [batch][per_sequence]
  i32 per_sequence;
  Divisor size;
  i32 kv_heads;  ///< in each row
};

/// Under top-k.
struct TopkIndices {
  GlobalTensor indices;  ///< a row is one query's i32 key indices, for all heads
  i32 length;
};

struct AttentionOutputs {
  GlobalTensor o;
  GlobalTensor lse;  ///< a row is one fp32
};

}  // namespace fmha::abi
