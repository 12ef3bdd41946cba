#pragma once

#include <cstdint>

#include "problem/problem.hpp"

namespace fmha {

/// TMA and cp.async need each row to start on this many bytes.
inline constexpr int64_t kRowAlignmentBytes = 16;

/// Where element (batch, token, head, column) of a tensor lies on a device. Strides count elements.
struct TensorLayout {
  DType dtype;
  int64_t batch_stride;
  int64_t token_stride;
  int64_t head_stride;
  int64_t column_stride;
  int64_t elements;  ///< padding included

  int64_t bytes() const { return elements * element_bytes(dtype); }
};

/// The layouts that every candidate is given.
struct DeviceLayout {
  TensorLayout q;    ///< [batch][sq][heads][hd]
  TensorLayout k;    ///< [batch][sk][kv_heads][hd]
  TensorLayout v;    ///< [batch][sk][kv_heads][hdv], or transposed: [batch][kv_heads][hdv][sk padded to 16 bytes]
  TensorLayout o;    ///< [batch][sq][heads][hdv]
  TensorLayout lse;  ///< [batch][heads][sq], fp32

  int64_t bytes() const { return q.bytes() + k.bytes() + v.bytes() + o.bytes() + lse.bytes(); }
};

DeviceLayout layout_of(const Problem& problem);

// Paged K and V are pools, [pages][page_size][kv_heads][columns], whose `batch_stride` is that of a page. The buffer
// "page_table" is i32 [batch][pages_per_sequence]; its entries past a sequence's length name a page of NaN.
// The buffer "sinks" is fp32 [heads], and "scales" is fp32 [3], for Q, K and V. "indices" is i32 [batch][sq][topk];
// it counts keys within their sequence, also if they are paged.
// With shared KV, "v" is another name for the buffer "k": its layout has K's strides and no elements of its own.

int64_t pages_per_sequence(const Problem& problem);
/// With one to spare.
int64_t pool_pages(const Problem& problem);

}  // namespace fmha
