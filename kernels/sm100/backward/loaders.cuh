#pragma once

#include "sm100/backward/buffers.cuh"

namespace fmha::backward {

/// A warp that loads this CTA's part of an operand, and tells the leader.
class OperandLoader {
 public:
  FMHA_DEVICE explicit OperandLoader(Mbarrier own) : own_(own) {}

  /// Rows outside [begin, end) of the sequence become zeros.
  FMHA_DEVICE void load(SharedAddress to, Panels matrix, const TensorMap& map, BoxCorner at, int begin, int end,
                        Mbarrier full) {
    begin = min(max(begin - at[1], 0), matrix.rows);
    end = min(max(end - at[1], begin), matrix.rows);
    const bool is_whole = end - begin == matrix.rows;
    if (elect_one()) {
      is_whole ? RemoteMbarrier(full, 0).arrive_expecting(matrix.bytes()) : own_.arrive_expecting(matrix.bytes());
#pragma unroll
      for (int row = 0; row < matrix.rows; row += kPart)
#pragma unroll
        for (int column = 0; column < matrix.columns; column += Panels::kColumns) {
          const BoxCorner box{at[0] + column, at[1] + row, at[2], at[3]};
          const SharedAddress place = to + matrix.offset(row, column);
          is_whole ? Pair::load(place, map, box, full) : tma_load(place, map, box, own_);
        }
    }
    if (is_whole) return;
    own_.wait(parity_);
    parity_ ^= 1;
    clear_rows(to, matrix, 0, begin, lane_index(), kWarpThreads);
    clear_rows(to, matrix, end, matrix.rows, lane_index(), kWarpThreads);
    fence_proxy_async();
    __syncwarp();
    if (elect_one()) Pair::arrive_at_leader(full);
  }

 private:
  Mbarrier own_;
  u32 parity_ = 0;
};

/// Loads Q or dO for each product, into the next slot.
class SlotLoader {
 public:
  FMHA_DEVICE explicit SlotLoader(const Params& params) : params_(params) {}

  template <bool kIsDp>
  FMHA_DEVICE void pairs(const Step& step) {
    load(kIsDp ? params_.d_o : params_.q, kIsDp ? kLayout.v() : kLayout.qk(), step.walk, Pair::rank() * kPart, 0);
  }

  template <bool kIsDk>
  FMHA_DEVICE void sum(const Step& step) {
    constexpr Panels kWhole = kIsDk ? kLayout.qk() : kLayout.v();
    load(kIsDk ? params_.q : params_.d_o, Layout::half_columns(kWhole), step.walk, 0,
         Pair::rank() * kWhole.columns / 2);
  }

  /// The leader's last commits arrive in both CTAs, which must stay until then.
  FMHA_DEVICE void finish() {
#pragma unroll 1
    for (int i = 0; i < kLayout.slots(); ++i, slots_.advance()) slots_.wait_empty();
  }

 private:
  FMHA_DEVICE void load(const TensorMap& map, Panels matrix, const Walk& walk, int row, int column) {
    const int end = kOperands.ragged ? walk.band.queries : walk.query + kSide;  // else TMA gives zeros past the end
    slots_.wait_empty();
    loader_.load(buffers_.slot(slots_.stage()), matrix, map, {column, walk.query + row, walk.head(params_), walk.batch},
                 0, end, slots_.full());
    slots_.advance();
  }

  const Params& params_;
  Buffers buffers_;
  Ring<kLayout.slots()> slots_ = buffers_.slot_ring();
  OperandLoader loader_{buffers_.signal(Buffers::kLoaded, 0)};
};

FMHA_DEVICE void load_keys_and_values(const Params& params) {
  const Buffers buffers;
  OperandLoader loader(buffers.signal(Buffers::kLoaded, 1));
  auto own = buffers.own_ring(false);
  for_each_item<KeysItem>(params, [&](const Band& band, const auto& words, u64) {
    const Walk walk(params, band, words);
    if (walk.steps == 0) return;
#pragma unroll
    for (int of_v = 0; of_v <= kHasDk; ++of_v) {
      own.beside(of_v).wait_empty();
      loader.load(buffers.own(of_v), of_v ? kLayout.own_v() : kLayout.own_k(), of_v ? params.v : params.k,
                  {0, walk.key, walk.kv_head, walk.batch}, band.seen_begin(), band.seen_end(), own.beside(of_v).full());
    }
    own.advance();
  });
}

FMHA_DEVICE void load_stats(const Params& params) {
  const Buffers buffers;
  auto stats = buffers.stats_ring();
  for_each_item<KeysItem>(params, [&](const Band& band, const auto& words, u64) {
#pragma unroll 1
    for (Walk walk(params, band, words); walk.steps > 0; walk.next(params), stats.advance()) {
      stats.wait_empty();
      if (!elect_one()) continue;
      stats.full().arrive_expecting(Layout::kStatsBytes);
      bulk_load(buffers.stats(stats.stage()),
                params.common.stats.block(walk.batch * params.heads.value + walk.head(params), walk.query),
                Layout::kStatsBytes, stats.full());
    }
  });
}

}  // namespace fmha::backward
