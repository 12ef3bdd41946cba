// Lays an fp8 V out as PackedValues, once, where the attention kernel would transpose it again for each tile of
// queries.

#include "abi/packed_values.hpp"
#include "attention/mask.cuh"
#include "attention/pages.cuh"
#include "attention/sequence.cuh"
#include "attention/store_rows.cuh"
#include "ptx/dependent_launch.cuh"

namespace fmha {

using Params = PackValuesParams;

__device__ constexpr PackedValues kPacked{kOperands.o_columns()};
constexpr int kStripKeys = PackedValues::kStripKeys;
constexpr int kThreadsPerStrip = kPacked.columns / Params::kThreadColumns;

/// A thread's columns of a strip.
using Columns = Registers<Words4, Params::kThreadColumns>;

/// Attention starts with the first, which is then still in the L2.
FMHA_DEVICE int batch_entry() { return gridDim.z - 1 - blockIdx.z; }

FMHA_DEVICE int kv_head_of(const Params& params) { return params.kv_heads.remainder(blockIdx.x); }

/// Byte b of word w trades places with byte w of word b.
FMHA_DEVICE Words4 transpose_bytes(const Words4& in) {
  const u32 low01 = __byte_perm(in[0], in[1], 0x5140), high01 = __byte_perm(in[0], in[1], 0x7362);
  const u32 low23 = __byte_perm(in[2], in[3], 0x5140), high23 = __byte_perm(in[2], in[3], 0x7362);
  return {__byte_perm(low01, low23, 0x5410), __byte_perm(low01, low23, 0x7632), __byte_perm(high01, high23, 0x5410),
          __byte_perm(high01, high23, 0x7632)};
}

FMHA_DEVICE Columns read_rows(const Params& params, const AttentionShape& shape, int first_key, int column) {
  Columns columns;
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    Words4 keys;
#pragma unroll
    for (int byte = 0; byte < 4; ++byte) {
      const int key = first_key + PackedValues::key_in(4 * word + byte);
      const bool seen = key < shape.keys && (!kOperands.clips() || key >= first_key_of(shape, 0));
      const KeyPlace place = place_of(params.pages, batch_entry(), kOperands.paged && !seen ? 0 : key);
      keys[byte] =
          seen ? load_constant_word(params.from.row_address(place.page, kv_head_of(params), place.row) + column) : 0;
    }
    const Words4 transposed = transpose_bytes(keys);
#pragma unroll
    for (int i = 0; i < Params::kThreadColumns; ++i) columns[i][word] = transposed[i];
  }
  return columns;
}

FMHA_DEVICE Words4 read_column(const Params& params, int first_key, int column) {
  Words4 keys;
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    const int key = first_key + 4 * word;
    const int seen = min(params.shape.keys - key, 4);
    keys[word] = seen > 0
                     ? load_constant_word(params.from.row_address(batch_entry(), kv_head_of(params), column) + key) &
                           ~0U >> 8 * (4 - seen)
                     : 0;
  }
  return {__byte_perm(keys[0], keys[2], 0x5410), __byte_perm(keys[0], keys[2], 0x7632),
          __byte_perm(keys[1], keys[3], 0x5410), __byte_perm(keys[1], keys[3], 0x7632)};
}

/// Deals a quad's columns out to its lanes in turn, so that each store fills whole sectors.
FMHA_DEVICE void interleave_in_quad(Columns& columns) {
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    Words4 words{columns[0][word], columns[1][word], columns[2][word], columns[3][word]};
    transpose_in_quad(words);
#pragma unroll
    for (int i = 0; i < Params::kThreadColumns; ++i) columns[i][word] = words[i];
  }
}

extern "C" __global__ __launch_bounds__(Params::kThreads) void pack_values(const __grid_constant__ Params params) {
  launch_dependents();
  const i64 thread = i64{params.kv_heads.quotient(blockIdx.x)} * Params::kThreads + threadIdx.x;
  const int strip = thread / kThreadsPerStrip;
  const int column = thread % kThreadsPerStrip * Params::kThreadColumns;
  const AttentionShape shape = sequence_shape(params.shape, params.sequences, batch_entry());
  const bool wanted = strip * kStripKeys < min(shape.keys + params.spare_keys, params.shape.keys);

  Columns columns{};
  if (wanted && column < kOperands.hdv) {
    if constexpr (kOperands.v_transposed) {
#pragma unroll
      for (int i = 0; i < Params::kThreadColumns; ++i) columns[i] = read_column(params, strip * kStripKeys, column + i);
    } else {
      columns = read_rows(params, shape, strip * kStripKeys, column);
    }
  }
  interleave_in_quad(columns);
  const int first = column - QuadLayout::quad_lane() * (Params::kThreadColumns - 1);
  const u64 to = params.to.row_address(batch_entry(), kv_head_of(params), strip) + first * kStripKeys;
#pragma unroll
  for (int i = 0; i < Params::kThreadColumns; ++i)
    if (wanted) store_global(to + i * QuadLayout::kQuadLanes * kStripKeys, columns[i]);
}

}  // namespace fmha
