#pragma once

#include <cstdint>

#include "core/parallel.hpp"
#include "core/tensor.hpp"

namespace fmha {

/// Calls `change(batch, token, row)` for each row of a [batch, tokens, heads, columns] tensor, on all cores.
template <class Change>
void for_each_row(Tensor& tensor, const Change& change) {
  constexpr int64_t kRowsPerChunk = 1 << 14;
  const int64_t tokens = tensor.shape()[1];
  const int64_t heads = tensor.shape()[2];
  parallel_chunks(tensor.rows(), kRowsPerChunk, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) change(row / heads / tokens, row / heads % tokens, tensor.row(row));
  });
}

}  // namespace fmha
