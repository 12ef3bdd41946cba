#pragma once

#include "attention/backward/gradients.cuh"
#include "attention/backward/pair_steps.cuh"

// What the backward kernels on TMA do with whole tiles.

namespace fmha::backward {

constexpr int kPart = RowStats::kQueries;

/// For 64 keys from `key` on.
FMHA_DEVICE bool needs_mask(const Band& band, int key, int query, int queries) {
  return key + kPart > band.key_end(query) || key < band.key_begin(query + queries - 1);
}

/// Turns rows [begin, end) of a matrix into zeros. Memory that no query uses may hold NaN, and 0 times that is NaN.
FMHA_DEVICE void clear_rows(SharedAddress start, Panels matrix, int begin, int end, int thread, int threads) {
  constexpr int kChunks = Panels::kRowBytes / sizeof(Words4);
#pragma unroll 1
  for (int chunk = begin * kChunks + thread; chunk < end * kChunks; chunk += threads)
#pragma unroll
    for (int panel = 0; panel < matrix.count(); ++panel)
      store_shared(start + panel * matrix.panel_bytes() + chunk * sizeof(Words4), Words4{});
}

/// A warpgroup's fp32 sums wait in global memory in the order of its registers, since no one else reads them.
FMHA_DEVICE u64 fragment_address(u64 start, int warp) {
  return start + (warp * kWarpThreads + lane_index_afresh()) * sizeof(Floats4);
}

template <int kCount>
FMHA_DEVICE void store_fragment(u64 to, const Registers<float, kCount>& sums, int warp) {
  const u64 own = fragment_address(to, warp);
#pragma unroll
  for (int i = 0; i < kCount; i += 4)
    store_global(own + i * kWarpgroupThreads * sizeof(float), Floats4{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
}

/// As far as the fragment has `bytes`.
template <int kCount>
FMHA_DEVICE void add_fragment(Registers<float, kCount>& sums, u64 from, int warp,
                              u32 bytes = kCount * kWarpgroupThreads * sizeof(float)) {
  const u64 own = fragment_address(from, warp);
#pragma unroll
  for (int i = 0; i < kCount; i += 4) {
    if (i * kWarpgroupThreads * sizeof(float) >= bytes) continue;
    const Floats4 earlier = load_global_floats(own + i * kWarpgroupThreads * sizeof(float));
#pragma unroll
    for (int j = 0; j < 4; ++j) sums[i + j] += earlier[j];
  }
}

}  // namespace fmha::backward
