#pragma once

#include "attention/backward/tiles.cuh"
#include "ptx/bulk.cuh"

namespace fmha::backward {

/// One warp's part in summing dK or dV over the pieces of a split tile. The last piece waits only for items that come
/// before it in the order of work. Where items are dealt and not drawn, their CTAs must all be on the card at once.
class Joiner {
 public:
  /// `words` begins with the Split. `offset_bytes` is the warpgroup's place in a slot.
  FMHA_DEVICE Joiner(const SplitSlots& slots, const Words4& words, int counter, int offset_bytes, int warp)
      : split_{i32(words[0]), uniform(words[1]), uniform(words[2])},
        slot_bytes_(slots.slot_bytes),
        first_(slots.sums + u64(split_.first_slot) * slots.slot_bytes + offset_bytes),
        counter_(slots.counters + (split_.first_slot * SplitSlots::kCounters + counter) * sizeof(u32)),
        warp_(warp) {}

  FMHA_DEVICE bool is_last() const { return split_.piece + 1 == split_.pieces; }

  /// Returns whether these sums are now the whole.
  template <class... Sums>
  FMHA_DEVICE bool join(Sums&... sums) const {
    if (split_.pieces == 1) return true;
    begin();
    int offset_bytes = 0;
    ((exchange(sums, offset_bytes), offset_bytes += kWarpgroupThreads * sizeof(sums)), ...);
    end();
    return is_last();
  }

  // The same in three parts, for sums that come a chunk at a time.
  FMHA_DEVICE void begin() const {
    if (!is_last() || split_.piece == 0) return;
    while (any_lane(load_acquire(counter_) != split_.piece)) {
    }
    __syncwarp();
    if (lane_index() == 0) store_release(counter_, 0);
  }

  template <int kCount>
  FMHA_DEVICE void exchange(Registers<float, kCount>& sums, int offset_bytes) const {
    const auto slot = [&](int piece) { return first_ + u64(piece) * slot_bytes_ + offset_bytes; };
    if (!is_last()) return store_fragment(slot(split_.piece), sums, warp_);
#pragma unroll 1
    for (int piece = 0; piece < split_.piece; ++piece) add_fragment(sums, slot(piece), warp_);
  }

  FMHA_DEVICE void end() const {
    if (is_last()) return;
    __syncwarp();
    if (lane_index() == 0) add_release(counter_, 1);
  }

 private:
  Split split_;
  int slot_bytes_;
  u64 first_;
  u64 counter_;
  int warp_;
};

}  // namespace fmha::backward
