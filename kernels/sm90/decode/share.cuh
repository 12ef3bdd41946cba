#pragma once

#include "abi/sm90_decode.hpp"
#include "ptx/base.cuh"

namespace fmha::decode {

using Config = Sm90DecodeConfig;
using Params = Sm90DecodeParams;

constexpr Config kConfig{.element = Element::FMHA_ELEMENT,
                         .hd = FMHA_HD,
                         .hdv = FMHA_HDV,
                         .v_transposed = FMHA_V_TRANSPOSED,
                         .tile_m = FMHA_TILE_M,
                         .tile_n = FMHA_TILE_N,
                         .stages = FMHA_STAGES,
                         .key_warps = FMHA_KEY_WARPS,
                         .cluster = FMHA_CLUSTER};

/// A block's share of the problem: some packed rows of one KV head, over one split of the keys.
struct Share {
  int batch;
  int kv_head;
  int split;
  int first_row;
  int rows;
  int key_begin;
  int key_end;

  FMHA_DEVICE explicit Share(const Params& params)
      : batch(blockIdx.z),
        kv_head(blockIdx.y),
        split(params.splits.remainder(blockIdx.x)),
        first_row(params.splits.quotient(blockIdx.x) * kConfig.tile_m),
        rows(least(kConfig.tile_m, params.shape.queries * params.shape.group.value - first_row)),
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
