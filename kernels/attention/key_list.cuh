#pragma once

#include "attention/mask.cuh"
#include "ptx/memory.cuh"

namespace fmha {

constexpr int kNoKey = -1;

/// The keys that one query sees under top-k, in slots: first those of its list, then those of its window.
class KeyList {
 public:
  KeyList() = default;
  FMHA_DEVICE KeyList(const KeyLists& lists, const AttentionShape& shape, int batch, int position)
      : address_(lists.indices.row_address(batch, 0, position)),
        listed_(lists.length),
        keys_(shape.keys),
        window_begin_(first_key_of(shape, position)),
        slots_(listed_ + (kOperands.window ? greatest(shape.key_end(position) - window_begin_, 0) : 0)) {}

  FMHA_DEVICE int slots() const { return slots_; }

  /// For a slot that exists. An index outside the sequence names no key, as -1 does.
  FMHA_DEVICE int key_in(int slot) const {
    const u32 listed = load_constant_word(address_ + u32(least(slot, listed_ - 1)) * sizeof(i32));
    if (kOperands.window && slot >= listed_) return window_begin_ + slot - listed_;
    return listed < u32(keys_) ? int(listed) : kNoKey;
  }

 private:
  u64 address_;
  int listed_;
  int keys_;
  int window_begin_;
  int slots_;
};

/// Hides the scores of the slots that name no key. Bit i of `named` is for column i.
template <class Layout, int kCount>
FMHA_DEVICE void mask_unnamed(Registers<float, kCount>& scores, u64 named) {
  named >>= Layout::first_column();
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    if ((named >> Layout::column_of(i) & 1) == 0) scores[i] = -kInfinity;
}

}  // namespace fmha
