#pragma once

#include "ptx/bulk.cuh"
#include "sm100/decode/merge.cuh"

// The warp that takes staged results to global memory, and arrives for those of split units. An arrival takes a fence
// and an atomic, during which the softmax goes on with the next item.

namespace fmha::sm100::decode {

class Storer {
 public:
  FMHA_DEVICE Storer(const Params& params, Shared shared) : params_(params), shared_(shared) {}

  FMHA_DEVICE void run() {
    auto ring = shared_.staging_ring();
    int merges = 0;
    for_each_item(params_, [&](const Item& item) {
      const Unit unit = Unit::of(params_, item);
      Copy copies[kTurns];
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) copies[turn] = copy_of(unit, row_in(turn));
      ring.wait_full();
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        const Copy& copy = copies[turn];
        if (copy.bytes > 0) bulk_store(copy.values, shared_.staged_row(row_in(turn), unit.is_split()), copy.bytes);
        if (row_in(turn) < unit.rows.count)
          store_global(copy.log_sum, load_shared_float(shared_.staged_log_sum(row_in(turn))));
      }
      __syncwarp();
      tma_commit_stores();
      if (unit.is_split()) {
        bulk_wait_stores();
        fence_proxy_async_global();
      } else {
        tma_wait_stores_read();
      }
      __syncwarp();
      ring.release();
      if (unit.is_split() && any_lane(lane_index() == 0 && unit.arrives_last(params_)))
        unit.store(shared_.merge(merges++));
    });
    if (!kMergesClusters || lane_index() != 0) return;
    store_shared(shared_.merge_count(), __uint_as_float(merges));
    shared_.merges_barrier().arrive();
  }

 private:
  static constexpr int kTurns = ceil_div(kConfig.tile_m, kWarpThreads);

  struct Copy {
    u64 values;
    u64 log_sum;
    int bytes;  ///< 0 if an earlier row's copy has this row too
  };

  FMHA_DEVICE static int row_in(int turn) { return turn * kWarpThreads + lane_index(); }

  /// The rows of a split follow each other in global memory, and in O so do those of one position.
  FMHA_DEVICE Copy copy_of(const Unit& unit, int row) const {
    const PackedRows& rows = unit.rows;
    if (unit.is_split()) {
      const Partials partials = partials_of(params_);
      return {partials.values_of(unit.own_split(), row, kConfig.o_columns()),
              partials.log_sum_of(unit.own_split(), row), row == 0 ? rows.count * kConfig.staged_row_bytes(true) : 0};
    }
    const AttentionShape& shape = params_.shape;
    const int head = shape.group.remainder(rows.first + row);
    const int count = row == 0 || head == 0 ? min(shape.group.value - head, rows.count - row) : 0;
    return {rows.address(params_.outputs.o, shape, row), rows.address(params_.outputs.lse, shape, row),
            count * kConfig.staged_row_bytes(false)};
  }

  const Params& params_;
  Shared shared_;
};

}  // namespace fmha::sm100::decode
