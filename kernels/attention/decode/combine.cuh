#pragma once

#include "attention/decode/share.cuh"
#include "attention/logits.cuh"
#include "attention/merge.cuh"
#include "attention/scales.cuh"
#include "ptx/cluster.cuh"
#include "ptx/memory.cuh"

namespace fmha::decode {

/// Merges the parts of a block, then the blocks of a cluster, then the clusters, all within the one launch.
/// The rows' pieces are numbered in order, and each block of a cluster owns one run of them.
template <MergeLayout kMerge>
class Combiner {
 public:
  FMHA_DEVICE Combiner(const Params& params, const Share& share, SharedAddress shared)
      : params_(params),
        share_(share),
        shared_(shared),
        rank_(kMerge.cluster == 1 ? 0 : cluster_rank()),
        owned_(greatest(least(share.rows * kMerge.pieces_per_row() - rank_ * kPerBlock, kPerBlock), 0)) {
    if constexpr (kMerge.cluster > 1) {
      if (threadIdx.x == 0) {
        inbox_barrier().init(1);
        inbox_barrier().arrive_expecting(kMerge.cluster * owned_ * kPieceBytes);
        fence_mbarrier_init();
      }
      __syncwarp();
      cluster_arrive_relaxed();
    }
  }

  /// For the whole block, once its parts are in shared memory.
  FMHA_DEVICE void run() const {
    if constexpr (kMerge.cluster > 1) {
      cluster_wait();  // every inbox is ready
      send_to_owners();
      inbox_barrier().wait(0);
    }
    if (share_.splits == kMerge.cluster)
      for_each_owned([&](int slot) { finish(slot, over_cluster(slot)); });
    else
      merge_clusters();
  }

 private:
  static constexpr int kPerBlock = kMerge.pieces_per_block();
  static constexpr int kGlobalBatch = 16;
  static constexpr int kFloatBytes = sizeof(float);

  template <class Body>
  FMHA_DEVICE void for_each_owned(Body body) const {
#pragma unroll 1
    for (int slot = threadIdx.x; slot < owned_; slot += kMerge.threads) body(slot);
  }

  FMHA_DEVICE Piece over_block(u32 piece) const {
    const int row = piece / kMerge.pieces_per_row();
    const int offset = piece % kMerge.pieces_per_row() * kPieceValueBytes;
    return merge_pieces<kMerge.parts>(kMerge.parts, [&](int part) {
      const SharedAddress result = shared_ + kMerge.part_offset(part, row);
      return Piece{load_shared_floats(result + offset), load_shared_float(result + kMerge.log_sum_offset())};
    });
  }

  FMHA_DEVICE Mbarrier inbox_barrier() const { return {shared_ + kMerge.inbox_barrier_offset()}; }
  FMHA_DEVICE SharedAddress inbox_values(int sender, int slot) const {
    return shared_ + kMerge.inbox_offset() + (sender * kPerBlock + slot) * kPieceValueBytes;
  }
  FMHA_DEVICE SharedAddress inbox_log_sum(int sender, int slot) const {
    return inbox_values(kMerge.cluster, 0) + (sender * kPerBlock + slot) * kFloatBytes;
  }

  FMHA_DEVICE void send_to_owners() const {
#pragma unroll 1
    for (u32 piece = threadIdx.x; piece < share_.rows * kMerge.pieces_per_row(); piece += kMerge.threads) {
      const Piece merged = over_block(piece);
      const int owner = piece / kPerBlock;
      const RemoteMbarrier barrier(inbox_barrier(), owner);
      store_async(in_block(inbox_values(rank_, piece % kPerBlock), owner), merged.values, barrier);
      store_async(in_block(inbox_log_sum(rank_, piece % kPerBlock), owner), merged.log2_sum, barrier);
    }
  }

  FMHA_DEVICE Piece over_cluster(int slot) const {
    if constexpr (kMerge.cluster == 1) return over_block(slot);
    return merge_pieces<kMerge.cluster>(kMerge.cluster, [&](int sender) {
      return Piece{load_shared_floats(inbox_values(sender, slot)), load_shared_float(inbox_log_sum(sender, slot))};
    });
  }

  /// Through global memory: of the blocks that own the same pieces, the last to finish merges them.
  FMHA_DEVICE void merge_clusters() const {
    const int clusters = share_.splits / kMerge.cluster;
    const i64 block = (i64{blockIdx.z} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const i64 first_block = block - share_.split + rank_;
    const auto values = [&](i64 of, int slot) {
      return params_.partial_values + (of * kPerBlock + slot) * kPieceValueBytes;
    };
    const auto log_sum = [&](i64 of, int slot) {
      return params_.partial_log_sums + (of * kPerBlock + slot) * kFloatBytes;
    };

    for_each_owned([&](int slot) {
      const Piece piece = over_cluster(slot);
      store_global(values(block, slot), piece.values);
      store_global(log_sum(block, slot), piece.log2_sum);
    });
    __syncthreads();
    const u32 last = clusters - 1;
    if (!__syncthreads_or(threadIdx.x == 0 &&
                          draw_ticket_ordered(params_.arrivals + first_block * sizeof(u32), last) == last))
      return;

    for_each_owned([&](int slot) {
      finish(slot, merge_pieces<kGlobalBatch>(clusters, [&](int cluster) {
               const i64 of = first_block + cluster * kMerge.cluster;
               return Piece{load_global_floats(values(of, slot)), load_global_float(log_sum(of, slot))};
             }));
    });
  }

  FMHA_DEVICE void finish(int slot, Piece merged) const {
    const u32 piece = rank_ * kPerBlock + slot;
    const int row = piece / kMerge.pieces_per_row();
    const int column = piece % kMerge.pieces_per_row() * kPieceColumns;
    if constexpr (kOperands.sinks) {
      const RowTotal total = with_sink({1, merged.log2_sum}, share_.shape, share_.head_of(row));
      scale_rows<RowLayout>(merged.values, {total.inverse_sum});
      merged.log2_sum = total.log2_sum;
    }
    scale_rows<RowLayout>(merged.values, {load_scale(share_.shape, kScaleOfV)});
    store_global(share_.row_address(params_.outputs.o, row) + column * kElementBytes,
                 pack_pair<kOperands.output()>(merged.values[0], merged.values[1]),
                 pack_pair<kOperands.output()>(merged.values[2], merged.values[3]));
    if (column == 0) store_global(share_.row_address(params_.outputs.lse, row), merged.log2_sum * kLn2);
  }

  const Params& params_;
  const Share& share_;
  SharedAddress shared_;
  int rank_;
  int owned_;  ///< pieces
};

}  // namespace fmha::decode
