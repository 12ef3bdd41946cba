#pragma once

#include "abi/decode.hpp"
#include "attention/pair_rules.cuh"
#include "attention/sequence.cuh"
#include "attention/topk_keys.cuh"

namespace fmha::decode {

using Params = DecodeParams;

/// A CTA's work: some packed rows of one KV head, over one split of the keys.
///
/// Under top-k the rows are heads of one query, and what is split are the slots of its TopkKeys, and then those of
/// any second cache. Otherwise a key's slot is its own index.
struct Split {
  AttentionShape shape;  ///< of this sequence
  int batch;
  int kv_head;
  int index;  ///< among the splits
  int count;  ///< of the splits that this sequence uses
  int first_row;
  int rows;
  int key_begin;  ///< the slots of this split that any of the rows sees
  int key_end;
  SkipRow skips;  ///< under a pair mask

  FMHA_DEVICE Split(const Params& params, int tile_m)
      : shape(sequence_shape(params.shape, params.sequences, blockIdx.z)),
        batch(blockIdx.z),
        kv_head(blockIdx.y),
        index(params.splits.remainder(blockIdx.x)),
        count(params.splits.value) {
    // The last rows go first, as under a causal mask they take longest.
    const int row_tile = params.row_tiles - 1 - params.splits.quotient(blockIdx.x);
    if constexpr (kOperands.topk)
      take_topk(params, row_tile, tile_m);
    else
      take_range(params, row_tile, tile_m);
  }

  /// The grid is made for the longest sequence of a ragged batch.
  FMHA_DEVICE bool is_spare() const { return kOperands.ragged && (rows <= 0 || index >= count); }

  FMHA_DEVICE int position_of(int row) const { return shape.group.quotient(first_row + row); }
  FMHA_DEVICE int head_of(int row) const {
    return kv_head * shape.group.value + shape.group.remainder(first_row + row);
  }
  /// Of a tensor with a row for each query: Q, O or the LSE.
  FMHA_DEVICE u64 row_address(const GlobalTensor& tensor, int row) const {
    return tensor.row_address(batch, head_of(row), position_of(row));
  }

  FMHA_DEVICE bool is_extra(int slot) const { return kOperands.has_extra_cache() && slot >= topk_.slots(); }

  /// kNoKey past the end of the split. A key of the second cache is an index in all of that.
  FMHA_DEVICE int key_in(int slot) const {
    const int key = is_extra(slot) ? extra_.key_in(slot - topk_.slots()) : kOperands.topk ? topk_.key_in(slot) : slot;
    return slot < key_end ? key : kNoKey;
  }

  /// Under top-k, a bit for each slot from `first` on that names a key. For a whole warp.
  template <int kSlots>
  FMHA_DEVICE u64 named_slots(int first) const {
    static_assert(kSlots <= 2 * kWarpThreads);
    u64 named = 0;
#pragma unroll
    for (int slot = 0; kOperands.topk && slot < kSlots; slot += kWarpThreads)
      named |= u64{lanes_where(key_in(first + slot + lane_index()) != kNoKey)} << slot;
    return named;
  }

 private:
  FMHA_DEVICE void take_range(const Params& params, int row_tile, int tile_m) {
    first_row = row_tile * tile_m;
    rows = min(tile_m, shape.queries * shape.group.value - first_row);

    const int sequence_begin = kOperands.aligned_key(first_key_of(shape, 0));
    if constexpr (kOperands.ragged) count = ceil_div(max(shape.keys - sequence_begin, 1), params.keys_per_split);
    key_begin = sequence_begin + index * params.keys_per_split;
    key_end = min(key_begin + params.keys_per_split, shape.key_end(position_of(rows - 1)));
    if constexpr (kOperands.window)
      key_begin = max(key_begin, kOperands.aligned_key(first_key_of(shape, position_of(0))));
    if constexpr (kHasPairMask) {
      if (is_spare()) return;
      skips = SkipRow(params.pairs, batch, kv_head, row_tile);
      key_begin = skips.skip_from(key_begin);
    }
  }

  FMHA_DEVICE void take_topk(const Params& params, int row_tile, int tile_m) {
    const int position = params.row_tiles_per_query.quotient(row_tile);
    const int first_head = params.row_tiles_per_query.remainder(row_tile) * tile_m;
    first_row = position * shape.group.value + first_head;
    rows = position < shape.queries ? min(tile_m, shape.group.value - first_head) : 0;

    topk_ = TopkKeys(params.topk, shape, batch, position);
    extra_ = ExtraKeys(params.packed, batch, position);
    key_begin = index * params.keys_per_split;
    key_end = min(key_begin + params.keys_per_split, topk_.slots() + extra_.slots());
  }

  TopkKeys topk_;
  ExtraKeys extra_;
};

}  // namespace fmha::decode
