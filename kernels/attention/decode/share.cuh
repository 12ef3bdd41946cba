#pragma once

#include "abi/decode.hpp"
#include "ptx/base.cuh"

namespace fmha::decode {

using Params = DecodeParams;

/// A block's share of the problem: some packed rows of one KV head, over one split of the keys.
struct Share {
  int batch;
  int kv_head;
  int split;
  int first_row;
  int rows;
  int key_begin;
  int key_end;

  FMHA_DEVICE Share(const Params& params, int tile_m)
      : batch(blockIdx.z),
        kv_head(blockIdx.y),
        split(params.splits.remainder(blockIdx.x)),
        first_row(params.splits.quotient(blockIdx.x) * tile_m),
        rows(least(tile_m, params.shape.queries * params.shape.group.value - first_row)),
        key_begin(split * params.keys_per_split),
        key_end(least(key_begin + params.keys_per_split, params.shape.keys)) {}

  FMHA_DEVICE int position_of(const AttentionShape& shape, int row) const {
    return shape.group.quotient(first_row + row);
  }

  /// Of a tensor with a row for each query: Q, O or the LSE.
  FMHA_DEVICE u64 row_address(const GlobalTensor& tensor, const AttentionShape& shape, int row) const {
    const int head = kv_head * shape.group.value + shape.group.remainder(first_row + row);
    return tensor.row_address(batch, head, position_of(shape, row));
  }
};

}  // namespace fmha::decode
