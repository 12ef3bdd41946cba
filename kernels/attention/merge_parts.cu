// Merges the splits of the rows whose keys a work list has divided among several CTAs.

#include "abi/decode.hpp"
#include "attention/logits.cuh"
#include "attention/merge.cuh"
#include "attention/work_items.cuh"

namespace fmha {

constexpr int kLoadsInFlight = 8;

extern "C" __global__ __launch_bounds__(kOperands.hdv / kPieceColumns) void merge_parts(
    const __grid_constant__ MergeSplitsParams params) {
  const ItemCursor item(params.items, blockIdx.x);
  const PackedRows rows = item.rows();
  const int first_split = item.kv_tiles().split;
  const int row = blockIdx.y;
  if (row >= rows.count) return;

  const Piece merged = merge_pieces<kLoadsInFlight>(item.keys().splits, [&](int index) {
    const u64 values = params.partials.values_of(first_split + index, row, kOperands.hdv);
    return Piece{load_global_floats(values + threadIdx.x * kPieceValueBytes),
                 load_global_float(params.partials.log_sum_of(first_split + index, row))};
  });
  const RowTotal total = with_sink({1, merged.log2_sum}, params.shape, rows.head_of(params.shape, row));
  const auto pair = [&](int column) {
    return pack_pair<kOperands.output()>(merged.values[column] * total.inverse_sum,
                                         merged.values[column + 1] * total.inverse_sum);
  };
  store_global(rows.address(params.outputs.o, params.shape, row) + threadIdx.x * kPieceColumns * kElementBytes, pair(0),
               pair(2));
  if (threadIdx.x == 0) store_global(rows.address(params.outputs.lse, params.shape, row), total.log2_sum * kLn2);
}

}  // namespace fmha
