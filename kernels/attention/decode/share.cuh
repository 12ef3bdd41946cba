#pragma once

#include "abi/decode.hpp"
#include "attention/mask.cuh"
#include "ptx/memory.cuh"

namespace fmha::decode {

using Params = DecodeParams;

/// A block's share of the problem: some packed rows of one KV head, over one split of the keys.
struct Share {
  /// A transposed V is read in runs of this many keys.
  static constexpr int kKeyAlignment = kOperands.v_transposed ? 8 : 1;

  AttentionShape shape;  ///< of this sequence
  int batch;
  int kv_head;
  int split;
  int splits;  ///< that this sequence uses
  int first_row;
  int rows;
  int key_begin;  ///< the keys of this split that any of the rows sees
  int key_end;

  FMHA_DEVICE Share(const Params& params, int tile_m)
      : shape(params.shape),
        batch(blockIdx.z),
        kv_head(blockIdx.y),
        split(params.splits.remainder(blockIdx.x)),
        splits(params.splits.value) {
    if constexpr (kOperands.ragged) read_sequence(params.sequences + batch * sizeof(Sequence));
    // The last rows go first, as under a causal mask they take longest.
    first_row = (params.row_tiles - 1 - params.splits.quotient(blockIdx.x)) * tile_m;
    rows = least(tile_m, shape.queries * shape.group.value - first_row);

    const int sequence_begin = aligned(first_key_of(shape, 0));
    if constexpr (kOperands.ragged) splits = divide_up(greatest(shape.keys - sequence_begin, 1), params.keys_per_split);
    key_begin = sequence_begin + split * params.keys_per_split;
    key_end = least(key_begin + params.keys_per_split, shape.key_end(position_of(rows - 1)));
    if constexpr (kOperands.window) key_begin = greatest(key_begin, first_key_of(shape, position_of(0)) / 8 * 8);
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

 private:
  FMHA_DEVICE static int aligned(int key) { return key / kKeyAlignment * kKeyAlignment; }

  FMHA_DEVICE void read_sequence(u64 address) {
    shape.queries = load_constant_word(address);
    shape.keys = load_constant_word(address + sizeof(i32));
    shape.diagonal = load_constant_word(address + 2 * sizeof(i32));
  }
};

}  // namespace fmha::decode
