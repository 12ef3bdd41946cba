#pragma once

#include "attention/key_boxes.cuh"
#include "attention/prefill/shared.cuh"
#include "ptx/dependent_launch.cuh"

namespace fmha::prefill {

/// The warp that fills the rings of K and V. In a cluster each CTA fetches some of a stage's rows, and multicasts them.
class KvLoader {
 public:
  FMHA_DEVICE KvLoader(const Params& params, Shared shared)
      : params_(params),
        shared_(shared),
        k_ring_(shared.k_ring()),
        v_ring_(shared.loaded_v_ring()),
        issuer_(elect_one()) {}

  /// KV tiles go from last to first, so that the masked ones come first.
  FMHA_DEVICE void run() {
    constexpr int kKvTilesLeftAtClaim = 2;  // time enough for the scheduler's atomic
    Tiles tiles = shared_.tiles();
    if (issuer_) {
      prefetch_tensor_map(params_.k);
      prefetch_tensor_map(params_.v);
    }

    for (Tile tile = tiles.pop(); tile.valid(); tile = tiles.pop()) {
      if (!kOperands.clips() && !issuer_) continue;
      const int kv_head = params_.shape.group.quotient(tile.head);
      const int claim_at = tile.kv_begin + min(tile.kv_tiles(), kKvTilesLeftAtClaim) - 1;
#pragma unroll 1
      for (int kv_tile = tile.kv_end - 1; kv_tile >= tile.kv_begin; --kv_tile) {
        if (kv_tile == claim_at && issuer_ && cta_rank() == 0) shared_.tile_wanted().arrive();
        if constexpr (kOperands.clips())
          load_in_boxes(tile.batch, kv_head, listed_kv_tile(params_, tile, kv_tile));
        else
          load_whole(tile.batch, kv_head, listed_kv_tile(params_, tile, kv_tile));
      }
    }
  }

 private:
  static constexpr Panels kK = kLayout.k();
  static constexpr Panels kV = kLayout.loaded_v();
  using Boxes = KeyBoxes<kLayout.tile_n / kLayout.cluster, kLayout.box_rows>;

  /// For the issuer alone.
  FMHA_DEVICE void load_whole(int batch, int kv_head, int kv_tile) {
    const BoxCorner by_rows{0, kv_tile * kLayout.tile_n, kv_head, batch};
    const BoxCorner by_columns{kv_tile * kLayout.tile_n, 0, kv_head, batch};
    fill<kK>(k_ring_, shared_.k(), params_.k, by_rows);
    if constexpr (kLayout.loads_packed_v())
      load_packed_values(batch, kv_head, kv_tile, kLayout.streams);
    else
      fill<kV>(v_ring_, shared_.loaded_v(), params_.v, kOperands.v_transposed ? by_columns : by_rows);
  }

  FMHA_DEVICE void load_in_boxes(int batch, int kv_head, int kv_tile) {
    const AttentionShape shape = shape_of(params_, batch);
    const Boxes boxes(params_.pages, shape, batch, kv_tile * kLayout.tile_n + first_row<kK>());
    const bool streams = kOperands.ragged ? kLayout.is_streamed(shape.group.value, shape.queries) : kLayout.streams;
    fill<kK>(k_ring_, shared_.k(), params_.k, boxes, kv_head, streams);
    if constexpr (kLayout.loads_packed_v()) {
      if (issuer_) load_packed_values(batch, kv_head, kv_tile, streams);
      __syncwarp();
    } else {
      fill<kV>(v_ring_, shared_.loaded_v(), params_.v, boxes, kv_head, streams);
    }
  }

  FMHA_DEVICE void load_packed_values(int batch, int kv_head, int kv_tile, bool streams) {
    wait_for_earlier_launch();  // which packs them
    fill<kV>(v_ring_, shared_.loaded_v(), params_.v, {0, kv_tile * kV.rows, kv_head, batch}, streams);
  }

  template <Panels kPanels>
  FMHA_DEVICE static int first_row() {
    return cta_rank() * (kPanels.rows / kLayout.cluster);
  }

  /// The ring's next stage, from one corner. For one thread.
  template <Panels kPanels>
  FMHA_DEVICE static void fill(KvRing& ring, SharedAddress stages, const TensorMap& map, BoxCorner corner,
                               bool streams = kLayout.streams) {
    corner[1] += first_row<kPanels>();
    ring.wait_empty();
    ring.full().arrive_expecting(kPanels.bytes());
    copy<kPanels>(ring, stages, 0, map, corner, streams);
    ring.advance();
  }

  /// The same from many. For the whole warp.
  template <Panels kPanels>
  FMHA_DEVICE void fill(KvRing& ring, SharedAddress stages, const TensorMap& map, const Boxes& boxes, int kv_head,
                        bool streams) const {
    ring.wait_empty();
    if (issuer_) ring.full().arrive_expecting(kPanels.bytes());
    __syncwarp();
    boxes.for_each(kv_head,
                   [&](int row, const BoxCorner& corner) { copy<kPanels>(ring, stages, row, map, corner, streams); });
    ring.advance();
  }

  /// A box into each panel, from `row` of those that this CTA fetches.
  template <Panels kPanels>
  FMHA_DEVICE static void copy(const KvRing& ring, SharedAddress stages, int row, const TensorMap& map, BoxCorner at,
                               bool streams) {
    SharedAddress to = stages + ring.stage() * kPanels.bytes() + (first_row<kPanels>() + row) * Panels::kRowBytes;
#pragma unroll
    for (int panel = 0; panel < kPanels.count(); ++panel, to += kPanels.panel_bytes(), at[0] += Panels::kColumns) {
      if constexpr (kLayout.cluster > 1)
        tma_multicast(to, map, at, ring.full(), (1 << kLayout.cluster) - 1);
      else if (streams)
        tma_load(to, map, at, ring.full(), L2Policy::kEvictFirst);
      else
        tma_load(to, map, at, ring.full());
    }
  }

  const Params& params_;
  Shared shared_;
  KvRing k_ring_;
  KvRing v_ring_;
  bool issuer_;
};

}  // namespace fmha::prefill
