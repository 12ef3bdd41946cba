// Merges sm90-prefill's splits on the whole chip, where one warp of each tile would wait for the L2 many times over.
// The grid is (split tile, Q subtile of the cluster, chunk of columns).

#include "attention/prefill/producer.cuh"
#include "ptx/dependent_launch.cuh"
#include "sm90/prefill/split_merger.cuh"

namespace fmha::prefill {

extern "C" __global__ __launch_bounds__(kWarpgroupThreads) void sm90_prefill_merge(
    const __grid_constant__ Params params) {
  constexpr int kColumns = Sm90PrefillConfig::kMergedColumns, kInFlight = 8;
  const int split = blockIdx.x * params.splits.per_tile.value;
  const Tile tile = tile_at(params, params.splits.whole_tiles + split);
  const int rank = blockIdx.y / kLayout.subtiles;
  const QSubtile subtile{tile.batch, tile.head, subtile_position(tile, blockIdx.y % kLayout.subtiles, rank)};
  wait_for_earlier_launch();
  if (subtile.position >= shape_of(params, tile.batch).queries) return;
  SplitMerger<kColumns, kInFlight>(params, split, blockIdx.y * kWarpgroupWarps + warp_index())
      .merge_columns(subtile, blockIdx.z * kColumns);
}

}  // namespace fmha::prefill
