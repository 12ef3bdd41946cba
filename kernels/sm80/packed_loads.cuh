#pragma once

#include "attention/packed_keys.cuh"
#include "attention/pages.cuh"
#include "sm80/config.cuh"

namespace fmha::decode {

/// Takes the place of StageLoader for a packed cache. A warp copies whole rows, with a piece for each lane.
class PackedStageLoader {
 public:
  FMHA_DEVICE PackedStageLoader(const Params& params, const Split& split) : params_(params), split_(split) {
    look_up(split.key_begin);
  }

  /// Starts the copy of the next stage, from `slot` on, if the split reaches that far; and closes a group.
  FMHA_DEVICE void load(SharedAddress stage, int slot) {
    if (slot < split_.key_end) {
      const int own = place_.row == kNoKey
                          ? kNoKey
                          : index_in_cache(params_.pages, place_) * params_.pages.kv_heads + split_.kv_head;
      look_up(split_.skips.skip_from(slot + kConfig.tile_n));
      for_each_piece(stage, slot, own, [](const auto& key, int column, SharedAddress low, SharedAddress high) {
        key.copy(column, low, high);
      });
    }
    cp_async_commit();
  }

  /// Once the thread's copies of that stage have landed, and before the barrier that hands it over.
  FMHA_DEVICE void unpack(SharedAddress stage, int slot) const {
    for_each_piece(stage, slot, kNoKey, [](const auto& key, int column, SharedAddress low, SharedAddress high) {
      key.unpack_in_place(column, low, high);
    });
  }

 private:
  static constexpr int kWarpRows = ceil_div(kConfig.tile_n, kConfig.warps());
  static_assert(!kOperands.is_packed() || kWarpRows <= kWarpThreads, "each lane looks up one of its warp's keys");

  FMHA_DEVICE static int row_of(int own_row) { return own_row * kConfig.warps() + threadIdx.x / kWarpThreads; }

  /// A stage ahead, so that no copy waits for it.
  FMHA_DEVICE void look_up(int first_slot) {
    const int row = row_of(lane_index()), slot = first_slot + row;
    const int key = row < kConfig.tile_n ? split_.key_in(slot) : kNoKey;
    place_ = {0, key};
    if (key != kNoKey && !split_.is_extra(slot)) place_ = place_of(params_.pages, split_.batch, key);
  }

  template <class Body>
  FMHA_DEVICE void for_each_piece(SharedAddress stage, int first_slot, int own, Body body) const {
    for_each_piece_of<kConfig.k(), kOperands.hd, false>(stage, first_slot, own, body);
    if constexpr (kOperands.is_packed() && !kOperands.shared_kv)
      for_each_piece_of<kConfig.v(), kOperands.hdv, true>(stage + kConfig.v_offset(), first_slot, own, body);
  }

  static constexpr int lanes_per_row(int columns) {
    int lanes = 1;
    while (lanes < kWarpThreads && lanes * kPackedPieceColumns < columns) lanes *= 2;
    return lanes;
  }

  template <SharedRows kMatrix, int kColumns, bool kOfValues, class Body>
  FMHA_DEVICE void for_each_piece_of(SharedAddress matrix, int first_slot, int own, Body body) const {
    constexpr int kLanes = lanes_per_row(kColumns), kRowsAtOnce = kWarpThreads / kLanes;
#pragma unroll 2
    for (int first_row = 0; first_row < kWarpRows; first_row += kRowsAtOnce) {
      const int own_row = first_row + u32(lane_index()) / kLanes, row = row_of(own_row);
      const int index = from_lane(own, own_row);
      if (kConfig.tile_n % (kConfig.warps() * kRowsAtOnce) != 0 && row >= kConfig.tile_n) continue;
      with_packed_key<kOfValues>(params_.packed, split_.is_extra(first_slot + row), index, [&](const auto& key) {
#pragma unroll
        for (int first = 0; first < kColumns; first += kLanes * kPackedPieceColumns)
          if (const int column = first + u32(lane_index()) % kLanes * kPackedPieceColumns; column < kColumns)
            body(key, column, matrix + kMatrix.offset(row, column),
                 matrix + kMatrix.offset(row, column + kPackedPieceColumns / 2));
      });
    }
  }

  const Params& params_;
  const Split& split_;
  KeyPlace place_;  ///< of this lane's key in the next stage
};

}  // namespace fmha::decode
