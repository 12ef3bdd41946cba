#pragma once

#include "abi/stored_ds.hpp"
#include "attention/backward/tiles.cuh"
#include "attention/ring.cuh"
#include "ptx/bulk.cuh"
#include "ptx/tma.cuh"

// The lists of items that abi/stored_ds.hpp describes.

namespace fmha::backward {

__device__ constexpr StoredDsLayout kDsLayout{kOperands.hd, kOperands.hdv};

/// Calls `visit(band, words, address)` for each of this pair's items, which begin with a Band and four words.
template <class Item, class Visit>
FMHA_DEVICE void for_each_item(const StoredDsParams& params, Visit visit) {
#pragma unroll 1
  for (u32 index = blockIdx.x / StoredDsLayout::kCtas; index < params.item_count;
       index += gridDim.x / StoredDsLayout::kCtas) {
    const u64 address = params.items + u64{index} * sizeof(Item);
    Words4 band = load_constant_words(address);
#pragma unroll
    for (int i = 0; i < 4; ++i) band[i] = uniform(band[i]);
    const Words4 rest = load_constant_words(address + sizeof(Band));
    const Registers<i32, 4> words{uniform(rest[0]), uniform(rest[1]), uniform(rest[2]), uniform(rest[3])};
    if (words[0] >= 0) visit(band_of(band), words, address);
  }
}

/// Of the KeysItem at this address: its Split, and `first_block` in the last word.
FMHA_DEVICE Words4 load_split(u64 address) { return load_constant_words(address + sizeof(BackwardItem)); }

/// This CTA's half of an item, and one of its steps. Those go from the last Q tile to the first, head by head.
template <int kSide>
struct KeysWalk {
  Band band;
  int batch, kv_head, key, query, member, steps;

  FMHA_DEVICE KeysWalk(const StoredDsParams& params, const Band& item_band, const Registers<i32, 4>& words)
      : band(item_band),
        batch(params.kv_heads.quotient(words[0])),
        kv_head(params.kv_heads.remainder(words[0])),
        key(words[1] + cluster_rank() * kSide),
        query(words[3] - kSide),
        member(0),
        steps((kHasPairMask ? uniform(row(params).count(words[2], words[3])) : (words[3] - words[2]) / kSide) *
              params.group.value) {}

  FMHA_DEVICE StepRow<kSide, StoredDsLayout::kCtas * kSide> row(const StoredDsParams& params) const {
    return {params.pairs, batch, kv_head, key};
  }

  FMHA_DEVICE int head(const StoredDsParams& params) const { return kv_head * params.group.value + member; }

  FMHA_DEVICE void next(const StoredDsParams& params) {
    --steps;
    if (++member < params.group.value) return;
    member = 0;
    query = kHasPairMask ? row(params).previous(query) : query - kSide;
  }
};

}  // namespace fmha::backward
