#pragma once

#include "abi/attention.hpp"
#include "attention/fragment.cuh"
#include "attention/operands.cuh"

namespace fmha {

/// Hides the keys outside a range, in each of a thread's rows. That covers causal masks, windows and ragged tails.
template <class Layout>
struct Mask {
  PerRow<Layout, int> key_end;
  PerRow<Layout, int> key_begin;  ///< only with a window

  /// `position_of(row)` is the query in each of the thread's rows. No row sees past `key_limit`.
  template <class PositionOf>
  FMHA_DEVICE static Mask of(const AttentionShape& shape, int key_limit, PositionOf position_of) {
    Mask mask;
#pragma unroll
    for (int row = 0; row < Layout::kRows; ++row) {
      mask.key_end[row] = min(shape.key_end(position_of(row)), key_limit);
      mask.key_begin[row] = shape.key_begin(position_of(row));
    }
    return mask;
  }

  template <int kCount>
  FMHA_DEVICE void apply(Registers<float, kCount>& scores, int first_key) const {
    const int first = first_key + Layout::first_column();
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int row = Layout::row_of(i);
      const bool before = kOperands.window && Layout::column_of(i) < key_begin[row] - first;
      if (before || Layout::column_of(i) >= key_end[row] - first) scores[i] = -kInfinity;
    }
  }
};

/// The keys that all the queries from `first` to `last` see. KV tiles inside need no mask.
struct UnmaskedKeys {
  int begin;
  int end;

  FMHA_DEVICE UnmaskedKeys(const AttentionShape& shape, int first, int last)
      : begin(shape.key_begin(last)), end(shape.key_end(first)) {}

  FMHA_DEVICE bool hold(int key, int keys) const { return key <= end - keys && (!kOperands.window || key >= begin); }
};

/// The first key that a query sees, or would if there were any.
FMHA_DEVICE int first_key_of(const AttentionShape& shape, int position) {
  return kOperands.window ? max(shape.key_begin(position), 0) : 0;
}

}  // namespace fmha
