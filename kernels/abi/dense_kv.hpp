#pragma once

#include "abi/attention.hpp"

namespace fmha::abi {

/// The grid is (run of chunks, 1, batch). A sequence's chunks are numbered by key, then KV head, then column.
struct CopyKvParams {
  static constexpr int kThreads = 256;
  static constexpr int kChunkBytes = 16;  ///< as written
  static constexpr int kThreadChunks = 2;
  static constexpr int kCtaChunks = kThreads * kThreadChunks;

  GlobalTensor k;
  GlobalTensor v;
  GlobalTensor dense_k;
  GlobalTensor dense_v;
  AttentionShape shape;
  Pages pages;
  u64 sequences;  ///< of a ragged batch
  Divisor kv_heads;
};

}  // namespace fmha::abi
