// Merges the results of the tiles that sm100-prefill has split along their keys. It is a launch of its own, so that
// the whole card shares the work even if only a few tiles were split.

#include "attention/logits.cuh"
#include "attention/merge.cuh"
#include "attention/prefill/producer.cuh"
#include "sm100/prefill/buffers.cuh"

namespace fmha::prefill {

extern "C" __global__ __launch_bounds__(Config::kMergeThreads) void sm100_prefill_merge(
    const __grid_constant__ Params params) {
  constexpr int kLoadsInFlight = 8;
  const int splits = params.splits.per_tile.value, first_split = blockIdx.x * splits;
  const int cluster_warp = blockIdx.y, lane = threadIdx.x / Config::kMergedVectors;
  const int vector = blockIdx.z * Config::kMergedVectors + threadIdx.x % Config::kMergedVectors;

  const Tile tile = tile_at(params, params.splits.whole_tiles + first_split);
  const int warpgroup = cluster_warp / kWarpgroupWarps;
  const QSubtile subtile = subtile_of(tile, warpgroup / kLayout.cluster, warpgroup % kLayout.cluster);
  const int row = cluster_warp % kWarpgroupWarps * kWarpThreads + lane;
  if (vector >= kConfig.log_sum_vector() || !subtile.has_row(row, shape_of(params, tile.batch))) return;

  const Piece merged = merge_pieces<kLoadsInFlight>(splits, [&](int index) {
    const PartialRow partial(params, first_split + index, cluster_warp, lane);
    return Piece{load_global_floats(partial.address_of(vector)),
                 load_global_float(partial.address_of(kConfig.log_sum_vector()))};
  });
  const RowTotal total = with_sink({1, merged.log2_sum}, params.shape, subtile.head_of(row));
  const auto pair = [&](int column) {
    return pack_pair<kOperands.output()>(merged.values[column] * total.inverse_sum,
                                         merged.values[column + 1] * total.inverse_sum);
  };
  store_global(subtile.row_address(params.outputs.o, row) + vector * sizeof(Words2), pair(0), pair(2));
  if (vector == 0) store_global(subtile.row_address(params.outputs.lse, row), total.log2_sum * kLn2);
}

}  // namespace fmha::prefill
