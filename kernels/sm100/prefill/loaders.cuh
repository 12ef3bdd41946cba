#pragma once

#include "attention/prefill/producer.cuh"
#include "sm100/prefill/stage_shapes.cuh"

// Each of these is one warp. In a pair both CTAs load, and the leader's barrier counts the bytes of both.

namespace fmha::prefill {

enum class Loaded { kKeys, kValues };

template <Loaded kLoaded>
class StageLoader {
 public:
  FMHA_DEVICE explicit StageLoader(const Params& params) : params_(params), map_(kIsK ? params.k : params.v) {}

  FMHA_DEVICE void run() {
    constexpr int kKvTilesLeftAtClaim = 2;  // time enough for the scheduler's atomic
    Tiles tiles = buffers_.tiles();
    for (Tile tile = tiles.pop(); tile.valid(); tile = tiles.pop()) {
      const int kv_head = params_.shape.group.quotient(tile.head);
      const int claim_at = max(tile.kv_end - kKvTilesLeftAtClaim, tile.kv_begin);
#pragma unroll 1
      for (int kv_tile = tile.kv_begin; kv_tile < tile.kv_end; ++kv_tile) {
        if (kIsK && kv_tile == claim_at && buffers_.rank == 0) arrive_as_warp(buffers_.signal(Config::kTileWanted));
        load(tile.batch, kv_head,
             KvEntry(params_, tile, kv_tile).first_key() + (kIsK ? buffers_.rank * kShape.rows : 0));
        ring_.advance();
      }
    }
  }

 private:
  static constexpr bool kIsK = kLoaded == Loaded::kKeys;
  static constexpr StageShape kShape = kIsK ? kKeyStage : kValueStage;

  FMHA_DEVICE void load(int batch, int kv_head, int first_key) const {
    if constexpr (kOperands.clips()) {
      const KeyBoxes<kShape.rows, kLayout.box_rows> boxes(params_.pages, shape_of(params_, batch), batch, first_key);
      claim_stage();
      boxes.for_each(kv_head, [&](int row, const BoxCorner& corner) { copy(row, corner); });
    } else {
      claim_stage();
      if (!elect_one()) return;
      if constexpr (!kIsK && kOperands.v_transposed) {
        copy(0, {first_key, buffers_.rank * kShape.rows, kv_head, batch});
      } else {
#pragma unroll
        for (int row = 0; row < kShape.rows; row += kLayout.box_rows) copy(row, {0, first_key + row, kv_head, batch});
      }
    }
  }

  FMHA_DEVICE void claim_stage() const {
    constexpr int kBytes = kLayout.cluster * kShape.bytes();
    __syncwarp();
    ring_.wait_empty();
    if (buffers_.rank == 0 && elect_one()) ring_.full().arrive_expecting(kBytes);
    __syncwarp();
  }

  /// A box into each panel.
  FMHA_DEVICE void copy(int row, BoxCorner at) const {
    constexpr int kColumns = kShape.row_bytes / kElementBytes, kPanelBytes = kShape.panel_bytes();
    if constexpr (!kIsK && !kOperands.v_transposed) at[0] += buffers_.rank * kShape.panels * kColumns;
    const SharedAddress to = (kIsK ? buffers_.k(ring_.stage()) : buffers_.v(ring_.stage())) + row * kShape.row_bytes;
#pragma unroll
    for (int panel = 0; panel < kShape.panels; ++panel, at[0] += kColumns)
      Group::load(to + panel * kPanelBytes, map_, at, ring_.full());
  }

  const Params& params_;
  const TensorMap& map_;
  Buffers buffers_;
  KvRing ring_ = kIsK ? buffers_.k_ring() : buffers_.v_ring();
};

/// For one thread. A buffer may be free only just before it is needed again, so Q first goes into the L2.
FMHA_DEVICE void load_subtiles(const Params& params, Buffers buffers, const Tile& tile, QRing ring, bool prefetches) {
  constexpr Panels kQ = kLayout.q();
  const auto corner = [&](int subtile, int panel) {
    return BoxCorner{panel * Panels::kColumns, tile.head, subtile_of(tile, subtile, buffers.rank).position, tile.batch};
  };
  if (prefetches) {
#pragma unroll 1
    for (int subtile = 0; subtile < kLayout.subtiles; ++subtile)
      for (int panel = 0; panel < kQ.count(); ++panel) tma_prefetch(params.q, corner(subtile, panel));
  }
#pragma unroll 1
  for (int subtile = 0; subtile < kLayout.subtiles; ++subtile, ring.advance()) {
    ring.wait_empty();
    if (buffers.rank == 0) ring.full().arrive_expecting(kLayout.cluster * kQ.bytes());
    for (int panel = 0; panel < kQ.count(); ++panel)
      Group::load(buffers.q(ring.stage()) + panel * kQ.panel_bytes(), params.q, corner(subtile, panel), ring.full());
  }
}

/// Loads Q. The leader's warp is also the scheduler. It claims a tile only when the last is nearly loaded, so that a
/// CTA that runs late takes fewer.
FMHA_DEVICE void schedule_and_load_queries(const Params& params) {
  const Buffers buffers;
  const int clusters = gridDim.x / kLayout.cluster;
  const bool schedules = buffers.rank == 0;
  Tiles pushed = buffers.tiles(), tiles = buffers.tiles();
  QRing ring = buffers.q_ring();
  const bool elected = elect_one();
  int item = blockIdx.x / kLayout.cluster;
  for (u32 turn = 0;; ++turn) {
    if (schedules && elected) pushed.push(item < params.splits.items ? tile_at(params, item) : Tile{.batch = -1});
    __syncwarp();
    const Tile tile = tiles.pop();
    if (!tile.valid()) return;
    if (elect_one()) load_subtiles(params, buffers, tile, ring, turn > 0 && kConfig.q_buffers < 2 * kLayout.subtiles);
#pragma unroll
    for (int subtile = 0; subtile < kLayout.subtiles; ++subtile) ring.advance();
    if (schedules && elected) {
      buffers.signal(Config::kTileWanted).wait(turn % 2);
      item = clusters + draw_ticket(params.tile_counter, params.splits.items - 1);
    }
  }
}

}  // namespace fmha::prefill
