#pragma once

#include "abi/sm80.hpp"
#include "attention/decode/split.cuh"
#include "attention/operands.cuh"

namespace fmha::decode {

__device__ constexpr MmaSyncConfig kConfig{.operands = kOperands,
                                           .tile_m = FMHA_TILE_M,
                                           .tile_n = FMHA_TILE_N,
                                           .stages = FMHA_STAGES,
                                           .key_warps = FMHA_KEY_WARPS,
                                           .column_warps = FMHA_COLUMN_WARPS,
                                           .cluster = FMHA_CLUSTER,
                                           .direct = FMHA_DIRECT};

static_assert(kConfig.stages >= 2, "one stage is loaded while another is read");
static_assert(kConfig.tile_n % (kConfig.key_warps * MmaSyncConfig::kMmaSide) == 0, "each warp takes whole MMA steps");
static_assert(!kConfig.direct || (kConfig.key_warps == 1 && kConfig.cluster == 1), "a direct store merges nothing");

}  // namespace fmha::decode
