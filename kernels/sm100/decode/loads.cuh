#pragma once

#include "attention/decode/split.cuh"
#include "attention/key_boxes.cuh"
#include "sm100/pipeline.cuh"
#include "sm100/widened_rows.cuh"

// The ways in which sm100-decode loads, beside `Pipeline::load_kv_tiles`.

namespace fmha::sm100 {

using decode::Split;

constexpr int kBoxRows = FMHA_BOX_ROWS;
constexpr int kSoftmaxThreads = kLayout.softmax_warps() * kWarpThreads;

/// For the softmax warps. A tensor map's box could pack only groups that divide the tile.
FMHA_DEVICE void copy_queries(const DecodeParams& params, const Split& split, const Pipeline& pipeline) {
  constexpr int kChunkColumns = 8;
  constexpr int kChunksPerRow = kQ.steps() * Panels::kStepColumns / kChunkColumns;
  for (int chunk = threadIdx.x; chunk < kUmmaRows * kChunksPerRow; chunk += kSoftmaxThreads) {
    const int row = chunk / kChunksPerRow;
    const int column = chunk % kChunksPerRow * kChunkColumns;
    cp_async_16(pipeline.queries() + kQ.offset(row, column), split.row_address(params.q, row) + column * kElementBytes,
                row < split.rows && column < kQ.columns ? kChunkColumns * kElementBytes : 0);
  }
  cp_async_commit();
  cp_async_wait<0>();
  fence_proxy_async();
  pipeline.queries_full().arrive();
}

/// For the whole TMA warp: a ragged batch or a paged cache.
FMHA_DEVICE void load_in_boxes(const DecodeParams& params, const Split& split, const TensorMap& k, const TensorMap& v,
                               const KeyRange& range, const Pipeline& pipeline) {
  StageRing keys = pipeline.k_ring(), values = pipeline.v_ring();
  for (int kv_tile = 0; kv_tile < range.kv_tiles; ++kv_tile, keys.advance(), values.advance()) {
    const KeyBoxes<kUmmaKeys, kBoxRows> boxes(params.pages, split.shape, range.batch, range.key(kv_tile));
    const auto fill = [&](const StageRing& ring, SharedAddress stage, Panels matrix, const TensorMap& map) {
      ring.wait_empty();
      if (elect_one()) ring.full().arrive_expecting(matrix.bytes());
      __syncwarp();
      boxes.for_each(range.kv_head, [&](int row, const BoxCorner& corner) {
        load_boxes(stage + row * Panels::kRowBytes, matrix, map, corner, ring.full());
      });
    };
    fill(keys, pipeline.k_stage(keys), kK, k);
    fill(values, pipeline.v_stage(values), kV, v);
  }
}

/// For each of the four loaders of an fp8 cache. A thread finds one key of every KV tile.
FMHA_DEVICE void load_widened(const DecodeParams& params, const Split& split, const KeyRange& range,
                              const Pipeline& pipeline, int warp) {
  const int warp_offset = warp * kWarpThreads * Panels::kRowBytes;
  StageRing keys = pipeline.k_ring(), values = pipeline.v_ring();
  for (int kv_tile = 0; kv_tile < range.kv_tiles; ++kv_tile, keys.advance(), values.advance()) {
    const int key = range.key(kv_tile) + warp * kWarpThreads + lane_index();
    const bool wanted = key < split.key_end;
    const KeyPlace place = place_of(params.pages, range.batch, wanted ? key : 0);
    const auto address = [&](const GlobalTensor& tensor) {
      return wanted ? tensor.row_address(place.page, range.kv_head, place.row) : 0;
    };
    const WidenedRows<kK, kWarpThreads> k(address(params.k));
    const WidenedRows<kV, kWarpThreads> v(address(params.v));
    keys.wait_empty();
    k.deliver(pipeline.k_stage(keys) + warp_offset, keys.full());
    values.wait_empty();
    v.deliver(pipeline.v_stage(values) + warp_offset, values.full());
  }
}

}  // namespace fmha::sm100
