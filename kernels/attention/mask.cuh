#pragma once

#include "attention/fragment.cuh"

namespace fmha {

/// Hides the keys from `key_end` on, in each of a thread's rows. That covers causal masks and ragged tails alike.
template <class Layout>
struct Mask {
  PerRow<Layout, int> key_end;

  template <int kCount>
  FMHA_DEVICE void apply(Registers<float, kCount>& scores, int first_key) const {
    const int first = first_key + Layout::first_column();
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int visible = key_end[Layout::row_of(i)] - first;
      if (Layout::column_of(i) >= visible) scores[i] = -kInfinity;
    }
  }
};

}  // namespace fmha
