#pragma once

#include "attention/mask.cuh"
#include "ptx/memory.cuh"

namespace fmha {

constexpr int kNoKey = -1;

/// The keys that one query sees under top-k, in slots: first those of its indices, then those of its window.
class TopkKeys {
 public:
  TopkKeys() = default;
  FMHA_DEVICE TopkKeys(const TopkIndices& topk, const AttentionShape& shape, int batch, int position)
      : address_(topk.indices.row_address(batch, 0, position)),
        length_(topk.length),
        keys_(shape.keys),
        window_begin_(first_key_of(shape, position)),
        slots_(length_ + (kOperands.window ? max(shape.key_end(position) - window_begin_, 0) : 0)) {}

  FMHA_DEVICE int slots() const { return slots_; }

  /// For a slot that exists. An index outside the sequence names no key, as -1 does.
  FMHA_DEVICE int key_in(int slot) const {
    const u32 index = load_constant_word(address_ + u32(min(slot, length_ - 1)) * sizeof(i32));
    if (kOperands.window && slot >= length_) return window_begin_ + slot - length_;
    return index < u32(keys_) ? int(index) : kNoKey;
  }

 private:
  u64 address_;
  int length_;
  int keys_;
  int window_begin_;
  int slots_;
};

/// One query's indices into the second cache.
class ExtraKeys {
 public:
  ExtraKeys() = default;
  FMHA_DEVICE ExtraKeys(const PackedCaches& caches, int batch, int position)
      : address_(caches.extra_topk.indices.row_address(batch, 0, position)), length_(caches.extra_topk.length) {}

  FMHA_DEVICE int slots() const { return kOperands.has_extra_cache() ? length_ : 0; }

  /// kNoKey for a slot that does not exist.
  FMHA_DEVICE int key_in(int slot) const {
    const int index = load_constant_word(address_ + u32(min(max(slot, 0), length_ - 1)) * sizeof(i32));
    return u32(slot) < u32(length_) ? index : kNoKey;
  }

 private:
  u64 address_;
  int length_;
};

/// In a kernel that takes whole KV tiles of each list, where the second cache's slots begin.
constexpr int first_extra_slot(const TopkIndices& topk, int tile_keys) { return align_up(topk.length, tile_keys); }

/// Hides the scores of the slots that name no key. Bit i of `named` is for column i.
template <class Layout, int kCount>
FMHA_DEVICE void mask_unnamed(Registers<float, kCount>& scores, u64 named) {
  named >>= Layout::first_column();
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    if ((named >> Layout::column_of(i) & 1) == 0) scores[i] = -kInfinity;
}

}  // namespace fmha
