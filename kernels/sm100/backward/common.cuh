#pragma once

#include "abi/sm100_backward.hpp"
#include "attention/backward/stored_ds.cuh"
#include "ptx/tcgen05_narrow.cuh"

namespace fmha::backward {

using Params = StoredDsParams;
using Layout = Sm100BackwardLayout;
__device__ constexpr Layout kLayout{kDsLayout, Layout::Gradients(FMHA_GRADIENTS)};
constexpr int kSide = Layout::kSide;
constexpr int kTmemColumns = 512;
using Chunk = Registers<float, kTmemChunkColumns>;

/// A block of dS has no swizzle. It is 8 strips, each with 8 queries of every key, so a warp stores it in whole lines.
constexpr int kStripQueries = 8;
constexpr int kStripBytes = kPart * sizeof(Words4);

FMHA_DEVICE Chunk load_chunk(TmemAddress from) {
  Chunk chunk;
  tmem_load_chunk(&chunk[0], from);
  return chunk;
}

using PackedChunk = Registers<Words4, kTmemChunkColumns / 8>;

FMHA_DEVICE PackedChunk pack_chunk(const Chunk& values, float factor = 1) {
  PackedChunk packed;
#pragma unroll
  for (int i = 0; i < kTmemChunkColumns; i += 2)
    packed[i / 8][i / 2 % 4] = pack_pair<kElement>(values[i] * factor, values[i + 1] * factor);
  return packed;
}

/// Writes a warp's 32 rows of a gradient, of which each lane holds one. Two lanes trade halves, so that each store
/// fills a sector.
class RowWriter {
 public:
  FMHA_DEVICE RowWriter(const GlobalTensor& to, int batch, int head, int row_of_warp, int end)
      : row_bytes_(to.row_bytes),
        rows_left_(end - row_of_warp - (lane_index() & ~1)),
        first_(to.row_address(batch, head, row_of_warp + (lane_index() & ~1)) + lane_index() % 2 * sizeof(Words4)) {}

  FMHA_DEVICE void write(const PackedChunk& packed, int column, int columns) const {
    const bool is_odd = lane_index() % 2;
#pragma unroll
    for (int i = 0; i < kTmemChunkColumns / 8; i += 2, column += 16) {
      Words4 of_even, of_odd;
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const u32 traded = shuffle_xor(is_odd ? packed[i][word] : packed[i + 1][word], 1);
        of_even[word] = is_odd ? traded : packed[i][word];
        of_odd[word] = is_odd ? packed[i + 1][word] : traded;
      }
      if (column + 8 * is_odd >= columns) continue;
      if (rows_left_ > 0) store_global(first_ + column * kElementBytes, of_even);
      if (rows_left_ > 1) store_global(first_ + row_bytes_ + column * kElementBytes, of_odd);
    }
  }

 private:
  i64 row_bytes_;
  int rows_left_;
  u64 first_;
};

}  // namespace fmha::backward
