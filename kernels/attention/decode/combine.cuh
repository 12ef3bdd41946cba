#pragma once

#include "attention/decode/split.cuh"
#include "attention/logits.cuh"
#include "attention/merge.cuh"
#include "attention/scales.cuh"
#include "ptx/cluster.cuh"
#include "ptx/memory.cuh"

namespace fmha::decode {

/// Merges the partial results of a CTA's warps, then the CTAs of a cluster, then the clusters, all within the one
/// launch. The rows' pieces are numbered in order, and each CTA of a cluster owns one run of them.
template <MergeLayout kMerge>
class Combiner {
 public:
  FMHA_DEVICE Combiner(const Params& params, const Split& split, SharedAddress shared)
      : params_(params),
        split_(split),
        shared_(shared),
        rank_(kMerge.cluster == 1 ? 0 : cluster_rank()),
        owned_(max(min(split.rows * kMerge.pieces_per_row() - rank_ * kPerCta, kPerCta), 0)) {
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

  /// For the whole CTA, once its partial results are in shared memory.
  FMHA_DEVICE void run() const {
    if constexpr (kMerge.cluster > 1) {
      cluster_wait();  // every inbox is ready
      send_to_owners();
      inbox_barrier().wait(0);
    }
    if (split_.count == kMerge.cluster)
      for_each_owned([&](int slot) { finish(slot, over_cluster(slot)); });
    else
      merge_clusters();
  }

 private:
  static constexpr int kPerCta = kMerge.pieces_per_cta();
  static constexpr int kFloatBytes = sizeof(float);

  template <class Body>
  FMHA_DEVICE void for_each_owned(Body body) const {
#pragma unroll 1
    for (int slot = threadIdx.x; slot < owned_; slot += kMerge.threads) body(slot);
  }

  FMHA_DEVICE Piece over_cta(u32 piece) const {
    const int row = piece / kMerge.pieces_per_row();
    const int offset = piece % kMerge.pieces_per_row() * kPieceValueBytes;
    return merge_pieces<kMerge.partials>(kMerge.partials, [&](int partial) {
      const SharedAddress result = shared_ + kMerge.partial_offset(partial, row);
      return Piece{load_shared_floats(result + offset), load_shared_float(result + kMerge.log_sum_offset())};
    });
  }

  FMHA_DEVICE Mbarrier inbox_barrier() const { return {shared_ + kMerge.inbox_barrier_offset()}; }
  FMHA_DEVICE SharedAddress inbox_values(int sender, int slot) const {
    return shared_ + kMerge.inbox_offset() + (sender * kPerCta + slot) * kPieceValueBytes;
  }
  FMHA_DEVICE SharedAddress inbox_log_sum(int sender, int slot) const {
    return inbox_values(kMerge.cluster, 0) + (sender * kPerCta + slot) * kFloatBytes;
  }

  FMHA_DEVICE void send_to_owners() const {
#pragma unroll 1
    for (u32 piece = threadIdx.x; piece < split_.rows * kMerge.pieces_per_row(); piece += kMerge.threads) {
      const Piece merged = over_cta(piece);
      const int owner = piece / kPerCta;
      const RemoteMbarrier barrier(inbox_barrier(), owner);
      store_async(in_cta(inbox_values(rank_, piece % kPerCta), owner), merged.values, barrier);
      store_async(in_cta(inbox_log_sum(rank_, piece % kPerCta), owner), merged.log2_sum, barrier);
    }
  }

  FMHA_DEVICE Piece over_cluster(int slot) const {
    if constexpr (kMerge.cluster == 1) return over_cta(slot);
    return merge_pieces<kMerge.cluster>(kMerge.cluster, [&](int sender) {
      return Piece{load_shared_floats(inbox_values(sender, slot)), load_shared_float(inbox_log_sum(sender, slot))};
    });
  }

  /// Through global memory: of the CTAs that own the same pieces, the last to finish merges them.
  FMHA_DEVICE void merge_clusters() const {
    const int clusters = split_.count / kMerge.cluster;
    const i64 cta = (i64{blockIdx.z} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const i64 first_cta = cta - split_.index + rank_;
    const auto values = [&](i64 of, int slot) {
      return params_.partial_values + (of * kPerCta + slot) * kPieceValueBytes;
    };
    const auto log_sum = [&](i64 of, int slot) {
      return params_.partial_log_sums + (of * kPerCta + slot) * kFloatBytes;
    };

    for_each_owned([&](int slot) {
      const Piece piece = over_cluster(slot);
      store_global(values(cta, slot), piece.values);
      store_global(log_sum(cta, slot), piece.log2_sum);
    });
    __syncthreads();
    const u32 last = clusters - 1;
    if (!__syncthreads_or(threadIdx.x == 0 &&
                          draw_ticket_ordered(params_.arrivals + first_cta * sizeof(u32), last) == last))
      return;

    for_each_owned([&](int slot) {
      finish(slot, merge_pieces<MergeLayout::kGlobalBatch>(clusters, [&](int cluster) {
               const i64 of = first_cta + cluster * kMerge.cluster;
               return Piece{load_global_floats(values(of, slot)), load_global_float(log_sum(of, slot))};
             }));
    });
  }

  FMHA_DEVICE void finish(int slot, Piece merged) const {
    const u32 piece = rank_ * kPerCta + slot;
    const int row = piece / kMerge.pieces_per_row();
    const int column = piece % kMerge.pieces_per_row() * kPieceColumns;
    if constexpr (kOperands.sinks) {
      const RowTotal total = with_sink({1, merged.log2_sum}, split_.shape, split_.head_of(row));
      scale_rows<RowLayout>(merged.values, {total.inverse_sum});
      merged.log2_sum = total.log2_sum;
    }
    scale_rows<RowLayout>(merged.values, {load_scale(split_.shape, kScaleOfV)});
    store_global(split_.row_address(params_.outputs.o, row) + column * kElementBytes,
                 pack_pair<kOperands.output()>(merged.values[0], merged.values[1]),
                 pack_pair<kOperands.output()>(merged.values[2], merged.values[3]));
    if (column == 0) store_global(split_.row_address(params_.outputs.lse, row), merged.log2_sum * kLn2);
  }

  const Params& params_;
  const Split& split_;
  SharedAddress shared_;
  int rank_;
  int owned_;  ///< pieces
};

}  // namespace fmha::decode
