#pragma once

#include "ptx/bulk.cuh"
#include "ptx/math.cuh"
#include "sm100/latent/items.cuh"

namespace fmha::sm100::latent {

/// A split's result is fp32, and goes through the slots in two rounds of so many columns.
constexpr int kRoundColumns = kOperands.o_columns() / 2;

FMHA_DEVICE int rounds_of(const Item& item) { return item.kv_tiles.split < 0 ? 1 : 2; }

/// Where a row of a result is staged. `first` is the place of the next item's Q.
FMHA_DEVICE SharedAddress staged_row(const Place& first, u32 row) {
  const Place place = kCtas == 1 ? first : first.after(row / kConfig.staged_rows());
  return place.slot() + row % kConfig.staged_rows() * kConfig.staged_row_bytes();
}

/// The warp that copies each staged result to O, or to the workspace of attention/merge_parts.cu.
FMHA_DEVICE void store_results(const Params& params, Shared shared) {
  constexpr int kTurns = kSide / kWarpThreads;
  const Partials& partials = params.work.partials;
  Signal staged(shared.signal(Config::kStaged));
  Place place = Place().after(kQuerySlots);
  for_each_item(params, [&](const Item& item) {
    const int split = item.kv_tiles.split, first_row = own_rank() * kSide;

#pragma unroll 1
    for (int kv_tile = item.kv_tiles.begin; kv_tile < item.kv_tiles.end; ++kv_tile) place.advance();

    float log_sums[kTurns];
#pragma unroll 1
    for (int round = 0; round < rounds_of(item); ++round) {
      const int bytes = split < 0 ? kOperands.hdv * kElementBytes
                                  : min(kOperands.hdv - round * kRoundColumns, kRoundColumns) * int{sizeof(float)};
      staged.wait();
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        const int row = turn * kWarpThreads + lane_index();
        const u64 to = split < 0 ? item.rows.address(params.outputs.o, params.shape, row)
                                 : partials.values_of(split, first_row + row, kOperands.hdv) +
                                       round * kRoundColumns * sizeof(float);
        log_sums[turn] = load_shared_float(staged_row(place, row) + kConfig.staged_log_sum_offset());
        if (row < item.rows.count && bytes > 0) bulk_store(to, staged_row(place, row), bytes);
      }
      tma_commit_stores();
      tma_wait_stores_read();
      __syncwarp();
      if (elect_one()) shared.signal(Config::kStored).arrive();
      __syncwarp();
    }

#pragma unroll
    for (int slot = 0; slot < kQuerySlots; ++slot, place.advance())
      if (elect_one()) place.empty().arrive();
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const int row = turn * kWarpThreads + lane_index();
      const u64 to = split < 0 ? item.rows.address(params.outputs.lse, params.shape, row)
                               : partials.log_sum_of(split, first_row + row);
      if (row < item.rows.count) store_global(to, log_sums[turn] * (split < 0 ? kLn2 : 1));
    }
  });
}

}  // namespace fmha::sm100::latent
