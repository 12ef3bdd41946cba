// Merges sm90-prefill's splits on the whole chip, where one warp of each tile would wait for the L2 many times over.
// The grid is (split tile, consumer warp of the cluster, chunk of columns). Each warp of a CTA merges a few splits, in
// one trip to the L2, and the first then adds the results of the others.

#include "attention/prefill/producer.cuh"
#include "ptx/dependent_launch.cuh"
#include "sm90/prefill/split_merger.cuh"

namespace fmha::prefill {

using Merge = Sm90PrefillMerge;
using Merger = SplitMerger<Merge::kColumns, Merge::kWarpSplits>;
constexpr int kVectors = Merger::Partial::kVectors;

/// For each warp but the first.
FMHA_DEVICE SharedAddress slot_of(int warp, int vector) {
  return dynamic_shared_memory() + (warp - 1) * Merge::kWarpBytes +
         (vector * kWarpThreads + lane_index()) * sizeof(Floats4);
}

FMHA_DEVICE void hand_to_first(const Merger::Merged& merged) {
  const Totals totals{merged.total(0), merged.total(1)};
#pragma unroll
  for (int vector = 0; vector < kVectors; ++vector)
    store_shared(slot_of(warp_index(), vector), divided_vector(merged.values, vector, totals));
  store_shared(slot_of(warp_index(), kVectors), log_sums_of(totals));
}

FMHA_DEVICE void add_others(Merger::Merged& merged) {
  for (int warp = 1; warp < blockDim.x / kWarpThreads; ++warp) {
    Merger::Partial partial{.log_sums = load_shared_floats(slot_of(warp, kVectors))};
#pragma unroll
    for (int vector = 0; vector < kVectors; ++vector)
      partial.values[vector] = load_shared_floats(slot_of(warp, vector));
    merged.add(partial);
  }
}

extern "C" __global__ __launch_bounds__(Merge::threads(Merge::kMaxSplits)) void sm90_prefill_merge(
    const __grid_constant__ Params params) {
  const int splits = params.splits.per_tile.value, first = blockIdx.x * splits;
  const Tile tile = tile_at(params, params.splits.whole_tiles + first);
  const int consumer = blockIdx.y / kWarpgroupWarps, column = blockIdx.z * Merge::kColumns;
  const QSubtile subtile{tile.batch, tile.head,
                         subtile_position(tile, consumer % kLayout.subtiles, consumer / kLayout.subtiles)};
  const Merger merger(params, blockIdx.y);
  wait_for_earlier_launch();
  if (!merger.has_rows(subtile)) return;

  Merger::Merged merged;
  merger.add_splits(merged, first + warp_index() * Merge::kWarpSplits, first + splits, column);
  if (warp_index() > 0) hand_to_first(merged);
  __syncthreads();
  if (warp_index() > 0) return;
  add_others(merged);
  merger.store(subtile, column, merged);
}

}  // namespace fmha::prefill
