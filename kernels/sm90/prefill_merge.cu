// Merges sm90-prefill's splits on the whole chip, where one warp of each tile would wait for the L2 many times over.
// The grid is (split tile, consumer warp of the cluster, chunk of columns). A CTA is one warp, so that even a few tiles
// reach every SM.

#include "attention/prefill/producer.cuh"
#include "ptx/dependent_launch.cuh"
#include "sm90/prefill/split_merger.cuh"

namespace fmha::prefill {

extern "C" __global__ __launch_bounds__(kWarpThreads) void sm90_prefill_merge(const __grid_constant__ Params params) {
  constexpr int kColumns = Sm90PrefillConfig::kMergedColumns, kInFlight = 8;
  const int split = blockIdx.x * params.splits.per_tile.value;
  const Tile tile = tile_at(params, params.splits.whole_tiles + split);
  const int consumer = blockIdx.y / kWarpgroupWarps;
  const QSubtile subtile{tile.batch, tile.head,
                         subtile_position(tile, consumer % kLayout.subtiles, consumer / kLayout.subtiles)};
  const SplitMerger<kColumns, kInFlight> merger(params, split, blockIdx.y);
  wait_for_earlier_launch();
  if (merger.has_rows(subtile)) merger.merge_columns(subtile, blockIdx.z * kColumns);
}

}  // namespace fmha::prefill
