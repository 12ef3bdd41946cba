// sm80-backward: the plain backward pass, on cp.async and mma.sync. No two CTAs add to one gradient, so it repeats bit
// for bit. The price is that S and dP are computed again in each pass.
//
// A CTA owns 64 queries and walks the keys that they see, which gives dQ. Or it owns 64 keys and walks the queries that
// see them, in every head of the group, which gives dK and dV. The two passes mirror each other: each side has a first
// matrix, Q or K, and a second, dO or V.

#include "attention/backward/gradients.cuh"
#include "attention/pair_rules.cuh"
#include "attention/store_rows.cuh"

namespace fmha::backward {

using Layout = PlainBackwardLayout;
__device__ constexpr Layout kLayout{kOperands.hd, kOperands.hdv};
constexpr bool kOwnsKeys = FMHA_PASS != Layout::kDq;
constexpr bool kSumsDs = FMHA_PASS != Layout::kDv;
constexpr bool kSumsP = FMHA_PASS == Layout::kDkDv || FMHA_PASS == Layout::kDv;
constexpr int kOtherRows = kLayout.other_rows();
using Pairs = Registers<float, kOtherRows / 2>;

/// Rows of one matrix in shared memory.
template <int kRows, int kHeadDim>
struct Tile {
  static constexpr int kColumns = Layout::columns(kHeadDim);
  static constexpr int kPitch = Layout::pitch(kHeadDim);
  static constexpr int kBytes = kRows * kPitch;
  using Sums = Registers<float, kColumns / 2>;

  SharedAddress start;

  /// Rows outside [begin, end) become zeros.
  FMHA_DEVICE void load(const GlobalTensor& tensor, int batch, int head, int first, int begin, int end) const {
    constexpr int kChunks = kColumns / 8;
    for (int i = threadIdx.x; i < kRows * kChunks; i += Layout::kThreads) {
      const int row = first + i / kChunks, column = i % kChunks * 8;
      const bool is_there = row >= begin && row < end && column < kHeadDim;
      cp_async_16(start + i / kChunks * kPitch + column * kElementBytes,
                  is_there ? tensor.row_address(batch, head, row) + column * kElementBytes : tensor.address,
                  is_there ? 16 : 0);
    }
  }

  /// This lane's row of a 16 by 16 square, whose four matrices go down first.
  FMHA_DEVICE SharedAddress square(int row, int column) const {
    return start + (row + lane_index() % 16) * kPitch + (column + lane_index() / 16 * 8) * kElementBytes;
  }
};

/// The products of a warp's own rows with all the other side's.
template <int kHeadDim>
FMHA_DEVICE Pairs pair_up(Tile<Layout::kOwnRows, kHeadDim> own, Tile<kOtherRows, kHeadDim> other, int warp) {
  Pairs pairs{};
#pragma unroll
  for (int column = 0; column < own.kColumns; column += 16) {
    const Words4 a = ldmatrix(own.square(warp * 16, column));
#pragma unroll
    for (int row = 0; row < kOtherRows; row += 16) {
      const Words4 b = ldmatrix(other.square(row, column));
      mma_16x8x16<kElement>(&pairs[row / 2], a, b[0], b[2]);
      mma_16x8x16<kElement>(&pairs[row / 2 + 4], a, b[1], b[3]);
    }
  }
  return pairs;
}

/// sums += weights times the other side's rows.
template <int kHeadDim>
FMHA_DEVICE void gather(typename Tile<kOtherRows, kHeadDim>::Sums& sums, const Pairs& weights,
                        Tile<kOtherRows, kHeadDim> other) {
#pragma unroll
  for (int row = 0; row < kOtherRows; row += 16) {
    Words4 a;
#pragma unroll
    for (int word = 0; word < 4; ++word)
      a[word] = pack_pair<kElement>(weights[row / 2 + 2 * word], weights[row / 2 + 2 * word + 1]);
#pragma unroll
    for (int column = 0; column < other.kColumns; column += 16) {
      const Words4 b = ldmatrix_transposed(other.square(row, column));
      mma_16x8x16<kElement>(&sums[column / 2], a, b[0], b[1]);
      mma_16x8x16<kElement>(&sums[column / 2 + 4], a, b[2], b[3]);
    }
  }
}

template <int kRows>
struct Side {
  Tile<kRows, kOperands.hd> first;
  Tile<kRows, kOperands.hdv> second;

  FMHA_DEVICE explicit Side(SharedAddress start) : first{start}, second{start + first.kBytes} {}

  FMHA_DEVICE void load(bool of_keys, const BackwardParams& params, const Band& band, int batch, int head,
                        int row) const {
    const int begin = of_keys ? band.seen_begin() : 0, end = of_keys ? band.seen_end() : band.queries;
    first.load(of_keys ? params.k : params.q, batch, head, row, begin, end);
    second.load(of_keys ? params.v : params.d_o, batch, head, row, begin, end);
  }
};

extern "C" __global__ __launch_bounds__(Layout::kThreads,
                                        1) void sm80_backward(const __grid_constant__ PlainBackwardParams all) {
  const BackwardParams& params = all.common;
  const int own_heads = kOwnsKeys ? params.heads / params.group : params.heads;
  const int head = blockIdx.x % own_heads, batch = blockIdx.x / own_heads % params.batch;
  const int tile = blockIdx.x / own_heads / params.batch, tiles = gridDim.x / own_heads / params.batch;
  // Under a causal mask the first keys and the last queries have the most work, so those start first.
  const int first_own = (kOwnsKeys ? tile : tiles - 1 - tile) * Layout::kOwnRows;
  const Band band = band_of(params, batch);
  const int own_end = kOwnsKeys ? band.keys : band.queries;
  if (first_own >= own_end) return;
  const int last_own = min(first_own + Layout::kOwnRows, own_end) - 1;
  const int begin = kOwnsKeys ? band.query_begin(first_own) : band.key_begin(first_own);
  const int end = kOwnsKeys ? band.query_end(last_own) : band.key_end(last_own);

  const int warp = warp_index();
  const Side<Layout::kOwnRows> own(dynamic_shared_memory());
  const Side<kOtherRows> other(own.second.start + own.second.kBytes);
  own.load(kOwnsKeys, params, band, batch, head, first_own);
  decltype(other.first)::Sums of_ds{};
  decltype(other.second)::Sums of_p{};
  const auto own_row = [&](int row) { return first_own + warp * QuadLayout::kWarpRows + QuadLayout::row_in_warp(row); };

  for (int member = 0; member < (kOwnsKeys ? params.group : 1); ++member) {
    const int q_head = kOwnsKeys ? head * params.group + member : head;
    const SkipRow skips(all.pairs, batch, q_head, first_own / Layout::kOwnRows);
    for (int first = begin / kOtherRows * kOtherRows; first < end; first += kOtherRows) {
      if constexpr (kHasPairMask) {
        if (skips.skip_from(first) >= end) break;
        first = skips.skip_from(first) / kOtherRows * kOtherRows;
      }
      const bool needs_mask = skips.needs_mask(first, kOtherRows);
      other.load(!kOwnsKeys, params, band, batch, kOwnsKeys ? q_head : head / params.group, first);
      cp_async_wait_all();
      __syncthreads();
      Pairs p = pair_up(own.first, other.first, warp);
      Pairs ds = kSumsDs ? pair_up(own.second, other.second, warp) : Pairs{};
#pragma unroll
      for (int i = 0; i < kOtherRows / 2; ++i) {
        const int across = first + QuadLayout::first_column() + QuadLayout::column_of(i);
        const int query = kOwnsKeys ? across : own_row(QuadLayout::row_of(i));
        const int key = kOwnsKeys ? own_row(QuadLayout::row_of(i)) : across;
        const u64 stats = params.stats.block(batch * params.heads + q_head, query) + RowStats::offset(query);
        const formula::Pair pair{all.pairs.look_ups, batch, q_head, query, band.own_key(query), key};
        float offset = __uint_as_float(load_constant_word(stats));
        if constexpr (kAlibiHeads > 0) offset -= alibi_slope_log2(q_head) * fabsf(float(band.own_key(query) - key));
        const bool is_visible =
            key >= band.key_begin(query) && key < band.key_end(query) && (!needs_mask || pair.is_visible());
        const Weight weight = weight_of(params, is_visible ? capped(params, p[i]) : -kInfinity, offset);
        p[i] = weight.p;
        ds[i] = weight.sloped * (ds[i] - __uint_as_float(load_constant_word(stats + RowStats::kHalfBytes)));
      }
      if constexpr (kSumsDs) gather(of_ds, ds, other.first);
      if constexpr (kSumsP) gather(of_p, p, other.second);
      __syncthreads();
    }
  }
  cp_async_wait_all();

#pragma unroll
  for (int row = 0; row < QuadLayout::kRows; ++row) {
    const bool is_there = own_row(row) < own_end;
    if constexpr (kSumsDs)
      store_row<kElement>((kOwnsKeys ? params.dk : params.dq).row_address(batch, head, own_row(row)),
                          is_there ? kOperands.hd : 0, of_ds, row, params.scale);
    if constexpr (kSumsP)
      store_row<kElement>(params.dv.row_address(batch, head, own_row(row)), is_there ? kOperands.hdv : 0, of_p, row, 1);
  }
}

}  // namespace fmha::backward
