#pragma once

#include "ptx/float_pair.cuh"
#include "sm100/backward/buffers.cuh"

namespace fmha::backward {

/// A warp that turns S into P and dP into dS. A thread has one key, and its warpgroup's 64 of a step's queries.
class Weigher {
 public:
  FMHA_DEVICE Weigher(const Params& params, int warp)
      : params_(params),
        part_(warp / kWarpgroupWarps),
        row_of_warp_(warp % kWarpgroupWarps * kWarpThreads),
        tmem_(buffers_.tmem().quarter_of(warp).column(part_ * kPart)) {}

  FMHA_DEVICE void run() {
    for_each_item<KeysItem>(params_, [&](const Band& band, const auto& words, u64 address) {
      const u32 first_block = load_split(address)[3];
#pragma unroll 1
      for (Walk walk(params_, band, words); walk.steps > 0; walk.next(params_), ++step_) {
        Chunk weights[kHalves];
        stats_.wait_full();
        weigh(walk, weights);
        if constexpr (kHasDk) {
          const int row = Pair::rank() * kSide + row_of_warp_ + lane(kOperands.softcap);
          const int from_end =
              kHasPairMask ? walk.row(params_).count(walk.query, words[3]) * kSide : words[3] - walk.query;
          const int q_block = from_end / kPart - 1 - part_;
          const u32 block = first_block +
                            (q_block * params_.group.value + walk.member) * (Layout::kCtas * kSide / kPart) +
                            row / kPart;
          differentiate(weights, params_.blocks + u64{block} * Layout::kBlockBytes + row % kPart * sizeof(Words4));
        }
        __syncwarp();
        stats_.release();
      }
    });
  }

 private:
  static constexpr int kHalves = kPart / kTmemChunkColumns;

  /// Where registers are short, what follows from it must not be lifted out of the loop, or it would spill.
  FMHA_DEVICE static int lane(bool is_short) { return is_short ? lane_index_afresh() : lane_index(); }

  FMHA_DEVICE int own_key(const Walk& walk) const {
    return walk.key + row_of_warp_ + lane(kHasPairMask || kAlibiHeads > 0 || kOperands.softcap);
  }

  /// Calls `visit(column, stats)` for each pair of a half's columns.
  template <class Visit>
  FMHA_DEVICE void for_each_pair(int half, int offset, Visit visit) const {
    const SharedAddress first = buffers_.stats(stats_.stage()) + part_ * RowStats::kBytes + offset;
#pragma unroll
    for (int i = 0; i < kTmemChunkColumns / 4; ++i) {
      const int column = i / 4 * 16 + i % 4 * 2;
      const Floats4 stats = load_shared_floats(first + RowStats::offset(half * kTmemChunkColumns + column));
      visit(column, FloatPair{stats[0], stats[1]});
      visit(column + 8, FloatPair{stats[2], stats[3]});
    }
  }

  FMHA_DEVICE void load_tile(int tile, Chunk (&halves)[kHalves], int count) const {
    buffers_.signal(Buffers::kComputed, tile).wait(tile_parity(step_));
    tcgen05_fence_after_sync();
#pragma unroll
    for (int half = 0; half < count; ++half)
      halves[half] = load_chunk(tmem_.column(tile * kSide + half * kTmemChunkColumns));
    tmem_wait_loads();
  }

  FMHA_DEVICE void hand_over(int tile, int half, const PackedChunk& packed) const {
    Registers<float, kTmemChunkColumns / 2> words;
#pragma unroll
    for (int i = 0; i < kTmemChunkColumns / 2; ++i) words[i] = __uint_as_float(packed[i / 4][i % 4]);
    tmem_store(tmem_.column(tile * kSide + half * kTmemChunkColumns / 2), words);
    tmem_wait_stores();
    tell_leader(buffers_.signal(half == 0 ? Buffers::kFirstHalf : Buffers::kSecondHalf, tile));
  }

  FMHA_DEVICE void weigh(const Walk& walk, Chunk (&s)[kHalves]) const {
    const int tile = s_tile(step_), query = walk.query + part_ * kPart;
    const ThreadPairs pairs(params_.pairs, walk.band, walk.batch, walk.head(params_), query, own_key(walk));
    const bool has_hidden_pair = walk.row(params_).has_hidden_pair(walk.query, walk.key + row_of_warp_);
    Registers<u32, kHalves> shown{};
#pragma unroll 1
    for (int first = 0; has_hidden_pair && first < kPart; first += kTmemChunkColumns)
      shown = {shown[1], pairs.visible([&](int i) { return PairOffset{first + i, 0}; })};
    load_tile(tile, s, kHalves);
    if constexpr (!kHasDv) tell_leader(buffers_.signal(Buffers::kSecondHalf, tile));
#pragma unroll
    for (int i = 0; i < kPart; ++i) at(s, i) = capped(params_.common, at(s, i));
    if (needs_mask(walk.band, walk.key + row_of_warp_ / kPart * kPart, query, kPart)) {
      const int key = own_key(walk);
      const int begin = key < walk.band.keys ? walk.band.query_begin(key) - query : kPart,
                end = walk.band.query_end(key) - query;
#pragma unroll
      for (int i = 0; i < kPart; ++i)
        if (i < begin || (kOperands.window && i >= end)) at(s, i) = -kInfinity;
    }
    if (has_hidden_pair) {
#pragma unroll
      for (int i = 0; i < kPart; ++i)
        if (!(shown[i / kTmemChunkColumns] & 1u << i % kTmemChunkColumns)) at(s, i) = -kInfinity;
    }
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      Chunk p;
      for_each_pair(half, 0, [&](int i, FloatPair lse) {
        const int column = half * kTmemChunkColumns + i;
        lse = {pairs.biased(lse.low, {column, 0}), pairs.biased(lse.high, {column + 1, 0})};
        const FloatPair exponents = fma({s[half][i], s[half][i + 1]}, FloatPair::both(params_.common.scale_log2), lse);
        p[i] = ex2(exponents.low);
        p[i + 1] = ex2(exponents.high);
      });
#pragma unroll
      for (int i = 0; i < kTmemChunkColumns; ++i) s[half][i] = sloped(p[i], s[half][i]);
      if constexpr (kHasDv) hand_over(tile, half, pack_chunk(p));
    }
  }

  FMHA_DEVICE void differentiate(const Chunk (&weights)[kHalves], u64 strips) const {
    Chunk dp[kHalves];
    PackedChunk ds[kHalves];
    load_tile(kDpTile, dp, 1);
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      if (half > 0) {
        dp[half] = load_chunk(tmem_.column(kDpTile * kSide + half * kTmemChunkColumns));
        tmem_wait_loads();
      }
      for_each_pair(half, RowStats::kHalfBytes, [&](int i, FloatPair d) {
        const FloatPair pair =
            FloatPair{weights[half][i], weights[half][i + 1]} * (FloatPair{dp[half][i], dp[half][i + 1]} - d);
        ds[half][i / 8][i / 2 % 4] = pack_pair<kElement>(pair.low, pair.high);
      });
      hand_over(kDpTile, half, ds[half]);
#pragma unroll
      for (int i = 0; i < kTmemChunkColumns / kStripQueries; ++i, strips += kStripBytes)
        store_global(strips, ds[half][i]);
    }
  }

  FMHA_DEVICE static float& at(Chunk (&halves)[kHalves], int i) {
    return halves[i / kTmemChunkColumns][i % kTmemChunkColumns];
  }

  const Params& params_;
  Buffers buffers_;
  int part_;
  int row_of_warp_;
  TmemAddress tmem_;
  Ring<Layout::kStatsStages> stats_ = buffers_.stats_ring();
  u32 step_ = 0;
};

}  // namespace fmha::backward
