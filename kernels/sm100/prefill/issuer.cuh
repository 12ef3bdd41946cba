#pragma once

#include "sm100/prefill/slab_path.cuh"

namespace fmha::prefill {

/// The MMA warp. For each key block, and each slab in turn, it issues P V of the block before and then Q K of this
/// one, and it carries on so across tiles. One slab's MMAs thus run during the other's softmax.
class Issuer {
 public:
  FMHA_DEVICE Issuer(Shared shared, TmemAddress tmem)
      : shared_(shared), paths_(shared, tmem), k_ring_(shared.k_ring()), v_ring_(shared.v_ring()) {}

  FMHA_DEVICE void run() {
    Tiles tiles = shared_.tiles();
    const bool elected = elect_one();
    for (Tile tile = tiles.pop(); tile.valid(); tile = tiles.pop()) {
      if (elected) multiply_tile(tile.blocks());
      __syncwarp();
    }
    if (elected && has_pending_) {
#pragma unroll
      for (int slab = 0; slab < kLayout.slabs; ++slab) issue_values(slab);
    }
  }

 private:
  /// Where a key block stands in its tile.
  struct Step {
    bool first;
    bool last;
  };

  FMHA_DEVICE void multiply_tile(int blocks) {
#pragma unroll 1
    for (int block = 0; block < blocks; ++block) {
      const Step step{block == 0, block == blocks - 1};
#pragma unroll
      for (int slab = 0; slab < kLayout.slabs; ++slab) {
        if (has_pending_) issue_values(slab);
        issue_scores(slab, step);
      }
      pending_ = step;
      has_pending_ = true;
    }
    query_parity_ ^= 1;
  }

  /// It overwrites P with no wait, as one thread's MMAs keep that order.
  FMHA_DEVICE void issue_scores(int slab, Step step) {
    if (slab == 0) k_ring_.wait_full();
    if (step.first) shared_.q_ring(slab).full().wait(query_parity_);
    tcgen05_fence_after_sync();
    sm100::issue_scores(paths_[slab].scores, shared_.q(slab), shared_.k() + k_ring_.stage() * kLayout.k().bytes());
    paths_[slab].scores_full.give_after_mmas();
    if (step.last) umma_commit(shared_.q_ring(slab).empty());
    if (slab == kLayout.slabs - 1) release(k_ring_);
  }

  FMHA_DEVICE void issue_values(int slab) {
    SlabPath& path = paths_[slab];
    if (slab == 0) v_ring_.wait_full();
    path.output_ready.take();
    path.probs_full.take();
    sm100::issue_values(path.output, path.scores, shared_.v() + v_ring_.stage() * kLayout.v().bytes(), !pending_.first);
    if (pending_.last) path.output_full.give_after_mmas();
    if (slab == kLayout.slabs - 1) release(v_ring_);
  }

  FMHA_DEVICE static void release(KvRing& ring) {
    umma_commit(ring.empty());
    ring.advance();
  }

  Shared shared_;
  SlabPaths paths_;
  KvRing k_ring_;
  KvRing v_ring_;
  u32 query_parity_ = 0;
  Step pending_{};  ///< the block whose P V is still to be issued
  bool has_pending_ = false;
};

}  // namespace fmha::prefill
