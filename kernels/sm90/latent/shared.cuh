#pragma once

#include "abi/latent.hpp"
#include "attention/fragment.cuh"
#include "attention/operands.cuh"
#include "attention/ring.cuh"
#include "attention/work_items.cuh"

namespace fmha::latent {

using Params = LatentParams;

constexpr LatentConfig kConfig{
    .operands = kOperands, .stages = FMHA_STAGES, .cluster = FMHA_CLUSTER, .streams = FMHA_STREAMS};
constexpr int kSide = LatentConfig::kSide;
constexpr int kHalves = LatentConfig::kHalves;
constexpr int kWarpRows = LatentConfig::kWarpRows;
constexpr Panels kStage = kConfig.stage();

using StageRing = Ring<kConfig.stages>;

/// The block's shared memory.
struct Shared {
  SharedAddress base = dynamic_shared_memory();

  FMHA_DEVICE SharedAddress stage(const StageRing& keys) const { return base + keys.stage() * kStage.bytes(); }
  FMHA_DEVICE SharedAddress q_rest(int step) const { return base + kConfig.q_rest_offset(step); }
  FMHA_DEVICE SharedAddress factor(const StageRing& keys, int row) const {
    return base + kConfig.factor_offset(keys.stage(), row);
  }
  FMHA_DEVICE SharedAddress present(const StageRing& keys, int warp) const {
    return base + kConfig.present_offset(keys.stage(), warp);
  }

  /// The first half's. All the rings move in step, so one place serves for them all.
  FMHA_DEVICE StageRing keys() const { return StageRing(base + kConfig.key_barriers_offset(0)); }
  FMHA_DEVICE static StageRing probs(const StageRing& keys, int half = 0) { return keys.beside(kHalves - half); }

  FMHA_DEVICE void init_barriers() const {
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      keys().beside(half).init((1 + half) * kConfig.cluster * kWarpgroupWarps, kWarpgroupWarps);
    }
    probs(keys()).init(1, kWarpgroupWarps);
    fence_mbarrier_init();
  }
};

FMHA_DEVICE int block_rank() { return kConfig.cluster == 1 ? 0 : cluster_rank(); }

/// The items of this block's cluster.
class Items : public ItemCursor {
 public:
  FMHA_DEVICE explicit Items(const Params& params) : ItemCursor(params.work.items, blockIdx.x / kConfig.cluster) {}

  FMHA_DEVICE void next() { advance(gridDim.x / kConfig.cluster); }
  FMHA_DEVICE static int rows_before_block() { return block_rank() * kSide; }
  /// It may count more than the block has, or none.
  FMHA_DEVICE PackedRows block_rows() const { return rows(rows_before_block()); }
};

}  // namespace fmha::latent
