#pragma once

#include "abi/latent.hpp"
#include "attention/fragment.cuh"
#include "attention/operands.cuh"
#include "attention/ring.cuh"
#include "attention/work_items.cuh"

namespace fmha::latent {

using Params = LatentParams;

__device__ constexpr LatentConfig kConfig{.operands = kOperands,
                                          .stages = FMHA_STAGES,
                                          .cluster = FMHA_CLUSTER,
                                          .streams = FMHA_STREAMS,
                                          .has_pair_rules = kHasPairRules};
constexpr int kSide = LatentConfig::kSide;
constexpr int kHalves = LatentConfig::kHalves;
constexpr int kWarpRows = LatentConfig::kWarpRows;
__device__ constexpr Panels kStage = kConfig.stage();

constexpr bool kLoadsValues = !kOperands.shared_kv;
constexpr bool kWidens = kOperands.kv_element != kElement || kOperands.is_packed();

static_assert(kOperands.hd <= kStage.columns, "V and the rest of K must fit one stage");
static_assert(!kLoadsValues || (kOperands.hd == kOperands.hdv && kOperands.kv_element == kElement),
              "V must fill the place of K exactly, and is not widened");
static_assert(kConfig.half_columns() % Panels::kColumns == 0 && kConfig.half_columns() <= 256,
              "each summer takes whole panels, in one wgmma");
static_assert(kConfig.stages >= 2 && kWarpgroupWarps % kConfig.cluster == 0);

using StageRing = Ring<kConfig.stages>;

/// The CTA's shared memory.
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
  /// Given a half's ring of keys, its ring of values. A stage of that is "empty" once the scorers have read it.
  FMHA_DEVICE static StageRing values(const StageRing& keys) { return keys.beside(kHalves + 1); }

  FMHA_DEVICE void init_barriers() const {
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      keys().beside(half).init((1 + half) * kConfig.cluster * kWarpgroupWarps, kWarpgroupWarps);
      if constexpr (kLoadsValues) values(keys().beside(half)).init(kConfig.cluster * kWarpgroupWarps, kWarpgroupWarps);
    }
    probs(keys()).init(1, kWarpgroupWarps);
    fence_mbarrier_init();
  }
};

FMHA_DEVICE int cta_rank() { return kConfig.cluster == 1 ? 0 : cluster_rank(); }

/// The items of this CTA's cluster.
class Items : public ItemCursor {
 public:
  FMHA_DEVICE explicit Items(const Params& params) : ItemCursor(params.work.items, blockIdx.x / kConfig.cluster) {}

  FMHA_DEVICE void next() { advance(gridDim.x / kConfig.cluster); }
  FMHA_DEVICE static int rows_before_cta() { return cta_rank() * kSide; }
  /// It may count more than the CTA has, or none.
  FMHA_DEVICE PackedRows cta_rows() const { return rows(rows_before_cta()); }
  FMHA_DEVICE ListedTiles::KvTile listed(const Params& params, int kv_tile) const {
    if constexpr (!kHasPairMask) return {kv_tile, false};
    return listed_tiles<kConfig.cluster * kSide>(params.work, rows())[kv_tile];
  }
};

}  // namespace fmha::latent
