#pragma once

#include "abi/decode.hpp"
#include "attention/key_list.cuh"
#include "attention/sequence.cuh"

namespace fmha::decode {

using Params = DecodeParams;

/// A block's share of the problem: some packed rows of one KV head, over one split of the keys.
///
/// Under top-k the rows are heads of one query, and what is split are the slots of its KeyList. Otherwise a key's
/// slot is its own index.
struct Share {
  AttentionShape shape;  ///< of this sequence
  int batch;
  int kv_head;
  int split;
  int splits;  ///< that this sequence uses
  int first_row;
  int rows;
  int key_begin;  ///< the slots of this split that any of the rows sees
  int key_end;

  FMHA_DEVICE Share(const Params& params, int tile_m)
      : shape(sequence_shape(params.shape, params.sequences, blockIdx.z)),
        batch(blockIdx.z),
        kv_head(blockIdx.y),
        split(params.splits.remainder(blockIdx.x)),
        splits(params.splits.value) {
    // The last rows go first, as under a causal mask they take longest.
    const int row_tile = params.row_tiles - 1 - params.splits.quotient(blockIdx.x);
    if constexpr (kOperands.lists)
      take_list(params, row_tile, tile_m);
    else
      take_range(params, row_tile, tile_m);
  }

  /// The grid is made for the longest sequence of a ragged batch.
  FMHA_DEVICE bool is_spare() const { return kOperands.ragged && (rows <= 0 || split >= splits); }

  FMHA_DEVICE int position_of(int row) const { return shape.group.quotient(first_row + row); }
  FMHA_DEVICE int head_of(int row) const {
    return kv_head * shape.group.value + shape.group.remainder(first_row + row);
  }
  /// Of a tensor with a row for each query: Q, O or the LSE.
  FMHA_DEVICE u64 row_address(const GlobalTensor& tensor, int row) const {
    return tensor.row_address(batch, head_of(row), position_of(row));
  }

  /// kNoKey past the end of the split.
  FMHA_DEVICE int key_in(int slot) const {
    const int key = kOperands.lists ? list_.key_in(slot) : slot;
    return slot < key_end ? key : kNoKey;
  }

  /// Under top-k, a bit for each slot from `first` on that names a key. For a whole warp.
  template <int kSlots>
  FMHA_DEVICE u64 named_slots(int first) const {
    static_assert(kSlots <= 2 * kWarpThreads);
    u64 named = 0;
#pragma unroll
    for (int slot = 0; kOperands.lists && slot < kSlots; slot += kWarpThreads)
      named |= u64{lanes_where(key_in(first + slot + lane_index()) != kNoKey)} << slot;
    return named;
  }

 private:
  FMHA_DEVICE void take_range(const Params& params, int row_tile, int tile_m) {
    first_row = row_tile * tile_m;
    rows = least(tile_m, shape.queries * shape.group.value - first_row);

    const int sequence_begin = kOperands.aligned_key(first_key_of(shape, 0));
    if constexpr (kOperands.ragged) splits = divide_up(greatest(shape.keys - sequence_begin, 1), params.keys_per_split);
    key_begin = sequence_begin + split * params.keys_per_split;
    key_end = least(key_begin + params.keys_per_split, shape.key_end(position_of(rows - 1)));
    if constexpr (kOperands.window)
      key_begin = greatest(key_begin, kOperands.aligned_key(first_key_of(shape, position_of(0))));
  }

  FMHA_DEVICE void take_list(const Params& params, int row_tile, int tile_m) {
    const int position = params.row_tiles_per_query.quotient(row_tile);
    const int first_head = params.row_tiles_per_query.remainder(row_tile) * tile_m;
    first_row = position * shape.group.value + first_head;
    rows = position < shape.queries ? least(tile_m, shape.group.value - first_head) : 0;

    list_ = KeyList(params.lists, shape, batch, position);
    key_begin = split * params.keys_per_split;
    key_end = least(key_begin + params.keys_per_split, list_.slots());
  }

  KeyList list_;
};

}  // namespace fmha::decode
