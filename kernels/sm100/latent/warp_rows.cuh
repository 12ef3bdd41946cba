#pragma once

#include "attention/packed_keys.cuh"
#include "sm100/latent/order.cuh"

// The two ways in which a loader warp brings its 16 rows into a slot. A row that is not there arrives as zeros: it may
// hold NaN in memory, and 0 x NaN is NaN. So do the columns past the head dim.

namespace fmha::sm100::latent {

constexpr int kTailColumn = Config::kMostPanels * Panels::kColumns;
constexpr int kTailHalfColumns = Panels::kColumns / Config::kHalves;

/// The part of a matrix that goes into one slot: `kPanels` panels, and some halves of the tail. If it `kAlternates`,
/// every other panel is from the matrix's second half.
template <int kCount, bool kAlternates, bool kMayHaveTail>
struct Share {
  static constexpr int kPanels = kCount;
  static constexpr bool kHasTail = kMayHaveTail;

  int first_panel = 0;
  int first_half = 0;
  int halves = 0;

  FMHA_DEVICE u32 column(u32 panel) const {
    return (first_panel + (kAlternates ? panel / 2 + panel % 2 * kPanels : panel)) * Panels::kColumns;
  }
};

/// 16-bit rows go by TMA: in one box for each panel if they follow each other, and else four to an instruction.
/// Returns the bytes that the leader's barrier is to expect.
template <class Share>
FMHA_DEVICE int copy_rows(const RowSource& source, const Share& share, const Order& order, SharedAddress to, int warp,
                          SharedAddress full) {
  const Order::HalfOfRows even = order.rows(0), odd = order.rows(1);
  const int first = even[0];
  const auto for_each_box = [&](int first_row, auto copy) {
#pragma unroll
    for (int panel = 0; panel < Share::kPanels; ++panel)
      copy(to + panel * Config::kPanelBytes + first_row * Panels::kRowBytes, false, share.column(panel));
#pragma unroll
    for (int half = 0; Share::kHasTail && half < Config::kHalves; ++half)
      if (half < share.halves)
        copy(to + kConfig.tail_offset() + half * kTailHalfBytes + first_row * Panels::kRowBytes / Config::kHalves, true,
             kTailColumn + (share.first_half + half) * kTailHalfColumns);
  };
  if (order.is_run()) {
    if (elect_one())
      for_each_box(warp * kWarpRows, [&](SharedAddress box, bool is_tail, int column) {
        Folded<kCtas>::load(box, source.maps[1][is_tail], column, first == kNoKey ? -kWarpRows : first, full);
      });
  } else if (elect_one()) {
#pragma unroll
    for (int row = 0; row < kWarpRows; row += kGatherRows)
      for_each_box(warp * kWarpRows + row, [&](SharedAddress box, bool is_tail, int column) {
        Folded<kCtas>::gather(box, source.maps[0][is_tail], column,
                              {u32(even[row / 2]), u32(odd[row / 2]), u32(even[row / 2 + 1]), u32(odd[row / 2 + 1])},
                              full);
      });
  }
  __syncwarp();
  return (Share::kPanels * Config::kPanelBytes + share.halves * kTailHalfBytes) / kWarpgroupWarps;
}

/// A row of fp8 with no block scales, in the manner of a PackedKey.
class Fp8Row {
 public:
  FMHA_DEVICE Fp8Row(const RowSource& source, int row) : address_(source.address + max(row, 0) * source.row_bytes) {}

  FMHA_DEVICE PackedPiece load(int column) const { return {load_early<4>(address_ + column)}; }
  FMHA_DEVICE static PackedPiece unpack(const PackedPiece& piece, int /*column*/) {
    return {widen_words<kMmaElement>(piece.low[0], piece.low[1]), widen_words<kMmaElement>(piece.low[2], piece.low[3])};
  }

 private:
  u64 address_;
};

/// Other rows go through registers, where they also wait until their slot is free. `row_at(index)` gives a PackedKey or
/// an Fp8Row, and `wait()` returns once the slot is free.
///
/// A missing row is read as row 0 and cleared afterwards: ptxas would put loads with a predicate behind the wait.
/// A load takes the L1 a cycle for each line, so one covers four panels of two rows, and not one panel of eight.
template <int kColumns, class Share, class RowAt, class Wait>
FMHA_DEVICE void convert_rows(RowAt row_at, const Share& share, const Order& order, SharedAddress to, int warp,
                              Wait wait) {
  using Row = decltype(row_at(0));
  constexpr int kPanelLanes = Panels::kColumns / kPackedPieceColumns, kPassPanels = kWarpThreads / kPanelLanes / 2;
  constexpr int kPasses = kWarpRows / 2, kRuns = ceil_div(Share::kPanels, kPassPanels);
  constexpr bool kIsWhole =
      kColumns % (kPassPanels * Panels::kColumns) == 0 || kColumns == kTailColumn + Panels::kColumns;
  const u32 lane = lane_index_afresh(), odd = Order::is_odd_lane(), own_panel = lane / (2 * kPanelLanes);
  const u32 in_panel = lane % kPanelLanes * kPackedPieceColumns, half = in_panel / kTailHalfColumns - share.first_half;
  const bool has_tail = Share::kHasTail && half < share.halves;
  const auto panel = [&](int run) { return run * kPassPanels + own_panel; };
  const auto has_panel = [&](int run) { return Share::kPanels % kPassPanels == 0 || panel(run) < Share::kPanels; };
  const auto load = [&](const Row& source, int column) {
    return source.load(kIsWhole || column < kColumns ? column : 0);
  };
  const auto store = [&](SharedAddress low, const PackedPiece& piece, int column) {
    const PackedPiece values = Row::unpack(kIsWhole || column < kColumns ? piece : PackedPiece{}, column);
    store_shared(low, values.low);
    store_shared(low ^ sizeof(Words4), values.high);
  };

  // The tail takes two turns, in each of which a lane has its row of one pass.
  constexpr int kTailTurns = Share::kHasTail ? kPasses / kPassPanels : 0;
  const u32 tail_column = kTailColumn + in_panel;
  PackedPiece pieces[kPasses][kRuns], tails[kTailTurns + 1];
  int tail_row = 0;
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    const int row = order.lanes_rows()[pass];
#pragma unroll
    for (int run = 0; run < kRuns; ++run) pieces[pass][run] = load(row_at(row), share.column(panel(run)) + in_panel);
    if (pass % kPassPanels == own_panel) tail_row = row;
    if (Share::kHasTail && (pass + 1) % kPassPanels == 0 && has_tail)
      tails[pass / kPassPanels] = load(row_at(tail_row), tail_column);
  }

  const auto panel_place = [&](int pass, int run) {
    return to + warp * kWarpRows * Panels::kRowBytes + panel(run) * Config::kPanelBytes +
           kPanel.offset(2 * pass + odd, in_panel);
  };
  const auto tail_place = [&](u32 pass) {
    const u32 row = warp * kWarpRows + 2 * pass + odd;
    const u32 in_row = in_panel % kTailHalfColumns * kElementBytes ^ row / 2 % 4 * sizeof(Words4);
    return to + kConfig.tail_offset() + half * kTailHalfBytes + row * Panels::kRowBytes / Config::kHalves + in_row;
  };
  wait();
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass)
#pragma unroll
    for (int run = 0; run < kRuns; ++run)
      if (has_panel(run)) store(panel_place(pass, run), pieces[pass][run], share.column(panel(run)) + in_panel);
#pragma unroll
  for (int turn = 0; turn < kTailTurns; ++turn)
    if (has_tail) store(tail_place(panel(turn)), tails[turn], tail_column);

#pragma unroll 1
  for (u32 pass = 0, missing = order.missing(); missing != 0; ++pass, missing >>= 2) {
    const auto clear = [&](bool wanted, SharedAddress low) {
      if (!wanted || (missing >> odd & 1) == 0) return;
      store_shared(low, Words4{});
      store_shared(low ^ sizeof(Words4), Words4{});
    };
#pragma unroll
    for (int run = 0; run < kRuns; ++run) clear(has_panel(run), panel_place(pass, run));
    clear(has_tail && pass % kPassPanels == own_panel, tail_place(pass));
  }
  fence_proxy_async();
  __syncwarp();
}

}  // namespace fmha::sm100::latent
