#pragma once

#include "sm100/prefill/subtile_path.cuh"

namespace fmha::prefill {

/// The MMA warp. For each KV tile, and each Q subtile in turn, it issues P V of the KV tile before and then Q K of this
/// one, and it carries on so across tiles. One Q subtile's MMAs thus run during the other's softmax.
class Issuer {
 public:
  FMHA_DEVICE Issuer(Shared shared, TmemAddress tmem)
      : shared_(shared), paths_(shared, tmem), k_ring_(shared.k_ring()), v_ring_(shared.v_ring()) {}

  FMHA_DEVICE void run() {
    Tiles tiles = shared_.tiles();
    const bool elected = elect_one();
    for (Tile tile = tiles.pop(); tile.valid(); tile = tiles.pop()) {
      if (elected) multiply_tile(tile.kv_tiles());
      __syncwarp();
    }
    if (elected && has_pending_) {
#pragma unroll
      for (int subtile = 0; subtile < kLayout.subtiles; ++subtile) issue_values(subtile);
    }
  }

 private:
  /// Where a KV tile stands among those of its Q tile.
  struct Step {
    bool first;
    bool last;
  };

  FMHA_DEVICE void multiply_tile(int kv_tiles) {
#pragma unroll 1
    for (int kv_tile = 0; kv_tile < kv_tiles; ++kv_tile) {
      const Step step{kv_tile == 0, kv_tile == kv_tiles - 1};
#pragma unroll
      for (int subtile = 0; subtile < kLayout.subtiles; ++subtile) {
        if (has_pending_) issue_values(subtile);
        issue_scores(subtile, step);
      }
      pending_ = step;
      has_pending_ = true;
    }
    query_parity_ ^= 1;
  }

  /// It overwrites P with no wait, as one thread's MMAs keep that order.
  FMHA_DEVICE void issue_scores(int subtile, Step step) {
    if (subtile == 0) k_ring_.wait_full();
    if (step.first) shared_.q_ring(subtile).full().wait(query_parity_);
    tcgen05_fence_after_sync();
    sm100::issue_scores(paths_[subtile].scores, shared_.q(subtile),
                        shared_.k() + k_ring_.stage() * kLayout.k().bytes());
    paths_[subtile].scores_full.give_after_mmas();
    if (step.last) umma_commit(shared_.q_ring(subtile).empty());
    if (subtile == kLayout.subtiles - 1) release(k_ring_);
  }

  FMHA_DEVICE void issue_values(int subtile) {
    SubtilePath& path = paths_[subtile];
    if (subtile == 0) v_ring_.wait_full();
    path.output_ready.take();
    path.probs_full.take();
    sm100::issue_values(path.output, path.scores, shared_.v() + v_ring_.stage() * kLayout.v().bytes(), !pending_.first);
    if (pending_.last) path.output_full.give_after_mmas();
    if (subtile == kLayout.subtiles - 1) release(v_ring_);
  }

  FMHA_DEVICE static void release(KvRing& ring) {
    umma_commit(ring.empty());
    ring.advance();
  }

  Shared shared_;
  SubtilePaths paths_;
  KvRing k_ring_;
  KvRing v_ring_;
  u32 query_parity_ = 0;
  Step pending_{};  ///< the KV tile whose P V is still to be issued
  bool has_pending_ = false;
};

}  // namespace fmha::prefill
