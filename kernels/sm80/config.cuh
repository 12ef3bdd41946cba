#pragma once

#include "abi/sm80.hpp"
#include "attention/decode/share.cuh"
#include "attention/operands.cuh"

namespace fmha::decode {

constexpr MmaSyncConfig kConfig{.operands = kOperands,
                                .tile_m = FMHA_TILE_M,
                                .tile_n = FMHA_TILE_N,
                                .stages = FMHA_STAGES,
                                .key_warps = FMHA_KEY_WARPS,
                                .column_warps = FMHA_COLUMN_WARPS,
                                .cluster = FMHA_CLUSTER,
                                .direct = FMHA_DIRECT};

}  // namespace fmha::decode
