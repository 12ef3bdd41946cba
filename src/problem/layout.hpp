#pragma once

#include <cstdint>

#include "problem/operation.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// Where element (batch, token, head, column) of a tensor lies on a device. Strides count elements, and a paged
/// tensor's `batch_stride` is that of a page.
struct TensorLayout {
  DType dtype;
  int64_t batch_stride;
  int64_t token_stride;
  int64_t head_stride;
  int64_t column_stride;
  int64_t elements;  ///< padding included; 0 for a V that lies in K's buffer

  int64_t bytes() const { return elements * element_bytes(dtype); }
};

/// The large tensors of the forward pass's table, in the form that planners compute with.
struct DeviceLayout {
  TensorLayout q;
  TensorLayout k;
  TensorLayout v;
  TensorLayout o;
  TensorLayout lse;

  int64_t bytes() const { return q.bytes() + k.bytes() + v.bytes() + o.bytes() + lse.bytes(); }
};

DeviceLayout layout_of(const Problem& problem);

int64_t pages_per_sequence(const Problem& problem);
/// With one to spare.
int64_t pool_pages(const Problem& problem);

}  // namespace fmha
