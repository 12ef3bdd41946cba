#pragma once

#include "attention/logits.cuh"
#include "attention/merge.cuh"
#include "ptx/narrow.cuh"
#include "sm100/decode/items.cuh"

namespace fmha::sm100::decode {

FMHA_DEVICE Partials partials_of(const Params& params) {
  return {params.partials.values, params.partials.log_sums, kConfig.tile_m};
}

/// An item's rows, and the clusters among which their keys are split.
struct Unit {
  PackedRows rows;
  int first_cluster;
  int clusters;

  /// For a whole warp.
  FMHA_DEVICE static Unit of(const Params& params, const Item& item) {
    if constexpr (kOperands.ragged) {
      const Stretch stretch = own_stretch(params);
      if (item.unit_begin < stretch.begin)
        return {item.rows, stretch.first_sharer, stretch.first_unit_end - stretch.first_sharer};
      return {item.rows, own_cluster(), item.is_last ? stretch.last_unit_end - own_cluster() : 1};
    }
    const int first = params.stretch.quotient(item.unit_begin);
    return {item.rows, first, kMergesClusters ? params.stretch.quotient(item.unit_end - 1) - first + 1 : 1};
  }

  /// For a whole warp.
  FMHA_DEVICE static Unit load(SharedAddress from) {
    const Words4 rows = load_shared_words(from);
    const Words2 clusters = load_shared_two_words(from + sizeof(rows));
    return {{uniform(rows[0]), uniform(rows[1]), uniform(rows[2]), uniform(rows[3])},
            uniform(clusters[0]),
            uniform(clusters[1])};
  }
  FMHA_DEVICE void store(SharedAddress to) const {
    if (lane_index() != 0) return;
    store_shared(to, __builtin_bit_cast(Words4, rows));
    store_shared(to + sizeof(rows), __int_as_float(first_cluster), __int_as_float(clusters));
  }

  FMHA_DEVICE bool is_split() const { return kMergesClusters && clusters > 1; }
  /// A unit's splits follow each other in the workspace. The next split unit begins in its last cluster at the
  /// earliest.
  FMHA_DEVICE int first_split() const { return 2 * first_cluster; }
  FMHA_DEVICE int own_split() const { return first_cluster + own_cluster(); }

  /// For one thread, once the CTA's split is stored. Whoever arrives last merges them all.
  FMHA_DEVICE bool arrives_last(const Params& params) const {
    const u64 counter =
        params.arrivals + (first_cluster * kConfig.cluster + blockIdx.x % kConfig.cluster) * sizeof(u32);
    return draw_ticket_ordered(counter, clusters - 1) == clusters - 1;
  }

 private:
  FMHA_DEVICE static int own_cluster() { return blockIdx.x / kConfig.cluster; }
};
static_assert(sizeof(Unit) <= Config::kUnitBytes);

/// Takes an item's results to O. Those of a split unit are merged on the way: within a cluster through its shared
/// memory, and across clusters through global memory, by whichever ends last. For all softmax threads.
class Merger {
 public:
  /// Where a row's results go first.
  struct Row {
    u64 values;
    u64 log_sum_address;
    float factor;  ///< for its values
    float log_sum;
    int owner;
  };

  FMHA_DEVICE Merger(const Params& params, Shared shared, const Unit& unit)
      : params_(params), shared_(shared), unit_(unit), partials_(partials_of(params)) {
    if constexpr (kCluster > 1) {
      if (threadIdx.x == 0)
        shared.inbox_barrier().arrive_expecting(kCluster * owned_rows() * (kConfig.o_columns() + 1) * kFloatBytes);
      __syncwarp();
      cluster_wait();  // every inbox is ready
    }
  }

  FMHA_DEVICE Row row(int row, RowTotal total) const {
    if constexpr (kCluster > 1) {
      const SharedAddress to = in_cta(inbox(rank(), row / kCluster), row % kCluster);
      return {to, to + kConfig.inbox_log_sum_offset(), total.inverse_sum, total.log2_sum, int(row % kCluster)};
    }
    if (!unit_.is_split()) return finished(min(row, unit_.rows.count - 1), total);
    const int split = unit_.own_split();
    return {partials_.values_of(split, row, kConfig.o_columns()), partials_.log_sum_of(split, row), total.inverse_sum,
            total.log2_sum};
  }

  FMHA_DEVICE void put_log_sum(int index, const Row& row) const {
    if constexpr (kCluster > 1)
      store_async(row.log_sum_address, row.log_sum, RemoteMbarrier(shared_.inbox_barrier(), row.owner));
    else if constexpr (kConfig.has_storer)
      store_shared(shared_.staged_log_sum(index), row.log_sum);
    else
      store_global(row.log_sum_address, row.log_sum);
  }

  /// One column of the rows from `first_row` on, where `wanted` has their bits. Lane i has the `own` of the i-th.
  template <int kRows>
  FMHA_DEVICE void put_column(const Row& own, int first_row, int column, const Registers<float, kRows>& values,
                              u32 wanted) const {
    const auto put_each = [&](auto put) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const u64 address =
            kConfig.has_storer ? shared_.staged_row(first_row + row, unit_.is_split()) : from_lane(own.values, row);
        if (wanted >> row & 1) put(first_row + row, address, values[row]);
      }
    };
    if constexpr (kCluster > 1) {
      put_each([&](int row, u64 to, float value) {
        store_async(to + column * kFloatBytes, value, RemoteMbarrier(shared_.inbox_barrier(), row % kCluster));
      });
    } else if (unit_.is_split()) {
      put_each([&](int, u64 to, float value) {
        to += column * kFloatBytes;
        kConfig.has_storer ? store_shared(to, value) : store_global(to, value);
      });
    } else {
      put_each([&](int, u64 to, float value) {
        const u32 rounded = pack_pair<kOperands.output()>(value, 0);
        to += column * kElementBytes;
        kConfig.has_storer ? store_shared_half(to, rounded) : store_global_half(to, rounded);
      });
    }
  }

  /// Once everything has been put, unless there is a storer.
  FMHA_DEVICE void run() const {
    if constexpr (kCluster > 1) merge_cluster();
    if (!unit_.is_split()) return;
    named_barrier_sync(kSoftmaxBarrier, kSoftmaxThreads);
    const bool is_last = warp_index() == 0 && elect_one() && unit_.arrives_last(params_);
    __syncwarp();
    if (any_in_barrier(kSoftmaxBarrier, kSoftmaxThreads, is_last)) merge_clusters();
  }

  /// Merges the units for which the storer arrived last. For all warpgroups, after their last item.
  FMHA_DEVICE static void run_for_storer(const Params& params, Shared shared) {
    shared.merges_barrier().wait(0);
#pragma unroll 1
    for (int left = uniform(load_shared_word(shared.merge_count())); left > 0; --left)
      Merger(params, shared, Unit::load(shared.merge(left - 1))).merge_clusters();
  }

 private:
  static constexpr u32 kCluster = kConfig.cluster;
  static constexpr int kFloatBytes = sizeof(float);
  static constexpr int kRowPieces = kConfig.o_columns() / kPieceColumns;
  static constexpr int kBatch = kConfig.merge_batch();
  static constexpr int kLanes = kConfig.merge_lanes(), kWarpPieces = kWarpThreads / kLanes;

  FMHA_DEVICE static int rank() { return blockIdx.x % kCluster; }
  FMHA_DEVICE int owned_rows() const { return (unit_.rows.count - rank() + kCluster - 1) / kCluster; }
  FMHA_DEVICE SharedAddress inbox(int sender, int row) const {
    return shared_.base + kConfig.inbox_offset(sender, row);
  }

  FMHA_DEVICE Row finished(int row, RowTotal total) const {
    const PackedRows& rows = unit_.rows;
    total = with_sink(total, params_.shape, rows.head_of(params_.shape, row));
    return {rows.address(params_.outputs.o, params_.shape, row), rows.address(params_.outputs.lse, params_.shape, row),
            total.inverse_sum, total.log2_sum * kLn2};
  }

  /// Calls `put(row, column, get(row, column))` for this thread's share of the pieces of the CTA's rows. All lanes
  /// call `get`: a loop in a divergent branch would make ptxas take the whole role for divergent.
  template <class Get, class Put>
  FMHA_DEVICE void for_each_piece(Get get, Put put) const {
    const int pieces = owned_rows() * kRowPieces;
#pragma unroll 1
    for (int first = warp_index() * kWarpPieces; first < pieces; first += kConfig.merge_threads() / kLanes) {
      const u32 index = min(first + lane_index() % kWarpPieces, pieces - 1);
      const int row = index / kRowPieces * kCluster + rank(), column = index % kRowPieces * kPieceColumns;
      const Piece piece = get(row, column);
      if (lane_index() < min(pieces - first, kWarpPieces)) put(row, column, piece);
      __syncwarp();
    }
  }

  FMHA_DEVICE void finish(int row, int column, const Piece& piece) const {
    const Row to = finished(row, {1, piece.log2_sum});
    const auto pair = [&](int i) {
      return pack_pair<kOperands.output()>(piece.values[i] * to.factor, piece.values[i + 1] * to.factor);
    };
    store_global(to.values + column * kElementBytes, pair(0), pair(2));
    if (column == 0) store_global(to.log_sum_address, to.log_sum);
  }

  FMHA_DEVICE void merge_cluster() const {
    const auto get = [&](u32 row, int column) {
      return merge_pieces<least(kCluster, kBatch)>(kCluster, [&](int sender) {
        const SharedAddress from = inbox(sender, row / kCluster);
        return Piece{load_shared_floats(from + column * kFloatBytes),
                     load_shared_float(from + kConfig.inbox_log_sum_offset())};
      });
    };
    shared_.inbox_barrier().wait(0);
    for_each_piece(get, [&](int row, int column, const Piece& piece) {
      if (!unit_.is_split()) return finish(row, column, piece);
      const int split = unit_.own_split();
      store_global(partials_.values_of(split, row, kConfig.o_columns()) + column * kFloatBytes, piece.values);
      if (column == 0) store_global(partials_.log_sum_of(split, row), piece.log2_sum);
    });
  }

  FMHA_DEVICE void merge_clusters() const {
    const auto get = [&](int row, int column) {
      const int skipped = lane_index() / kWarpPieces, split = unit_.first_split() + skipped;
      const Partials from{partials_.values_of(split, row, kConfig.o_columns()) + column * kFloatBytes,
                          partials_.log_sum_of(split, row), kConfig.tile_m};
      const Piece own = merge_pieces<kBatch>(ceil_div(unit_.clusters, kLanes), [&](int turn) {
        if (kLanes > 1 && turn * kLanes >= unit_.clusters - skipped) return Piece{{}, -kInfinity};
        return Piece{load_global_floats(from.values_of(turn * kLanes, 0, kConfig.o_columns())),
                     load_global_float(from.log_sum_of(turn * kLanes, 0))};
      });
      if constexpr (kLanes == 1) return own;
      return merge_pieces<kLanes>(kLanes, [&](int other) {
        const auto of_other = [&](float value) { return other == 0 ? value : shuffle_xor(value, other * kWarpPieces); };
        const Floats4& v = own.values;
        return Piece{{of_other(v[0]), of_other(v[1]), of_other(v[2]), of_other(v[3])}, of_other(own.log2_sum)};
      });
    };
    for_each_piece(get, [&](int row, int column, const Piece& piece) { finish(row, column, piece); });
  }

  const Params& params_;

  Shared shared_;
  Unit unit_;
  Partials partials_;
};

}  // namespace fmha::sm100::decode
