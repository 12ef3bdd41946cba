#pragma once

#include "attention/topk_keys.cuh"
#include "sm100/latent/shared.cuh"

namespace fmha::sm100::latent {

constexpr int kWarpRows = kSide / kWarpgroupWarps;  ///< of a slot, that one loader brings

/// What the indexer tells a loader warp of a slot. In shared memory, each warp has a word, and then 16 rows of a
/// RowSource or a packed cache: first the even ones, and then the odd ones. A row that is not there is kNoKey.
class Order {
 public:
  /// kQueries + 1 is for a pair's second slot of Q. kNothing is for the slots that take the last item's O.
  enum Kind : int { kKeys, kExtraKeys, kNothing, kEnd, kQueries };

  /// Lane i has rows i and i + 32 of the slot.
  using Rows = Registers<int, kSide / kWarpThreads>;
  using HalfOfRows = Registers<int, kWarpRows / 2>;

  /// For the indexer.
  FMHA_DEVICE static void write(SharedAddress to, int kind, const Rows& rows) {
    const u32 lane = lane_index(), row = lane % kWarpRows, shift = lane - row;
#pragma unroll
    for (int turn = 0; turn < 2; ++turn) {
      const int first = from_lane(rows[turn], shift), warp = 2 * turn + lane / kWarpRows;
      const u32 missing = lanes_where(rows[turn] == kNoKey) >> shift & kRowBits;
      const u32 breaks = lanes_where(rows[turn] != (first == kNoKey ? kNoKey : first + row)) >> shift & kRowBits;
      store_shared(rows_of(to, warp, row % 2) + row / 2 * kWordBytes, __int_as_float(rows[turn]));
      if (row == 0)
        store_shared(to + warp * kWordBytes,
                     __uint_as_float(kind << kKindShift | (breaks == 0) << kWarpRows | missing));
    }
  }

  /// The reduction tells ptxas that the lanes agree.
  FMHA_DEVICE Order(SharedAddress from, int warp) : from_(from), warp_(warp) {
    const u32 word = load_shared_word(from + warp * kWordBytes);
    if constexpr (kConfig.converts()) {
      halves_[0] = load(is_odd_lane());
    } else {
      halves_[0] = load(0);
      halves_[1] = load(1);
    }
    word_ = __reduce_or_sync(kAllLanes, word);
  }

  FMHA_DEVICE int kind() const { return word_ >> kKindShift; }
  /// The rows follow each other, or none of them is there.
  FMHA_DEVICE bool is_run() const { return word_ >> kWarpRows & 1; }
  /// A bit for each row.
  FMHA_DEVICE u32 missing() const { return word_ & kRowBits; }

  /// For converting, four lanes have the even rows, the next four the odd ones, and so on.
  FMHA_DEVICE static u32 is_odd_lane() { return lane_index() / 4 % 2; }
  FMHA_DEVICE const HalfOfRows& lanes_rows() const { return halves_[0]; }
  /// For copying.
  FMHA_DEVICE HalfOfRows rows(int parity) const { return kConfig.converts() ? load(parity) : halves_[parity]; }

 private:
  static constexpr u32 kWordBytes = sizeof(u32), kRowBits = (1 << kWarpRows) - 1, kKindShift = kWarpRows + 1;

  FMHA_DEVICE static SharedAddress rows_of(SharedAddress order, int warp, int parity) {
    return order + (kWarpgroupWarps + warp * kWarpRows + parity * kWarpRows / 2) * kWordBytes;
  }
  FMHA_DEVICE HalfOfRows load(int parity) const {
    const SharedAddress first = rows_of(from_, warp_, parity);
    return __builtin_bit_cast(
        HalfOfRows, (Registers<Words4, 2>{load_shared_words(first), load_shared_words(first + sizeof(Words4))}));
  }

  SharedAddress from_;
  int warp_;
  u32 word_;
  HalfOfRows halves_[2];
};

}  // namespace fmha::sm100::latent
