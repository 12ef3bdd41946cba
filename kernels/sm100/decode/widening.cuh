#pragma once

#include "attention/widen.cuh"
#include "ptx/mma.cuh"
#include "ptx/narrow.cuh"
#include "sm100/decode/items.cuh"

// The warps that take an fp8 or NVFP4 cache from its stages through their registers into tensor memory, exactly, where
// it is the A operand. Shared memory so sees each byte only in its stored width.

namespace fmha::sm100::decode {

constexpr bool kIsNvfp4 = kOperands.is_packed();
constexpr int kChunkBytes = sizeof(Words4);
/// An MMA with an M of 64 uses only so many lanes of each quarter.
constexpr int kHalfLanes = kWarpThreads / 2;
/// What O must be multiplied by. In bf16, the scales of NVFP4 are too large to carry all of the exponent's bias.
constexpr float kWidenedValuesFactor = kIsNvfp4 && kElement == Element::kBf16 ? 256 : 1;

/// Which of a span's columns a lane of O holds. `piece` numbers the halves of the quarters that the MMA uses.
FMHA_DEVICE int column_in_span(int piece, int lane) {
  const int unit = lane % 8, odd = lane / 8 % 2;
  if constexpr (kIsNvfp4) return piece / 2 * kWarpThreads + 4 * unit + piece % 2 * 2 + odd;
  return piece * kHalfLanes + (kConfig.widens() ? 2 * unit + odd : lane % kHalfLanes);
}

/// One of `kGroups` warpgroups' place in a ring, of which it has `kRun` buffers in a row and then skips the others'.
template <int kBuffers, int kGroups, int kRun>
class RingShare {
 public:
  FMHA_DEVICE RingShare(SharedAddress barriers, int group) : barriers_(barriers), first_(group * kRun), next_(first_) {}

  FMHA_DEVICE int buffer(int in_run = 0) const { return next_ + in_run; }
  FMHA_DEVICE Mbarrier full(int in_run = 0) const { return {barriers_ + buffer(in_run) * kMbarrierBytes}; }
  FMHA_DEVICE Mbarrier empty(int in_run = 0) const { return full(in_run + kBuffers); }
  FMHA_DEVICE u32 parity() const { return parity_; }

  FMHA_DEVICE void advance() {
    next_ += kGroups * kRun;
    if (next_ < kBuffers) return;
    next_ = first_;
    parity_ ^= 1;
  }

 private:
  static_assert(kBuffers % (kGroups * kRun) == 0);

  SharedAddress barriers_;
  int first_;
  int next_;
  u32 parity_ = 0;
};

/// Calls `fill(stage, span, slot)` for each span of each of the group's KV tiles.
template <bool kOfValues, int kSpans, class Fill>
FMHA_DEVICE void fill_slots(const Params& params, Shared shared, TmemAddress quarter, int group, Fill fill) {
  constexpr int kGroups = kOfValues ? kConfig.value_groups() : 1;
  RingShare<kConfig.stages, kGroups, 1> stages(shared.base + kConfig.stage_barriers_offset(kOfValues), group);
  RingShare<kConfig.slots(kOfValues), kGroups, kSpans> slots(shared.base + kConfig.slot_barriers_offset(kOfValues),
                                                             group);
  for_each_kv_tile<kGroups>(params, group, [&] {
    stages.full().wait(stages.parity());
#pragma unroll
    for (int span = 0; span < kSpans; ++span) {
      slots.empty(span).wait(slots.parity() ^ 1);
      tcgen05_fence_after_sync();
      fill(shared.stage(kOfValues, stages.buffer()), span,
           quarter.column(kConfig.slot_column(kOfValues, slots.buffer(span))));
      tmem_wait_stores();
      tcgen05_fence_before_sync();
      __syncwarp();
      if (elect_one()) {
        slots.full(span).arrive();
        if (span == kSpans - 1) stages.empty().arrive();
      }
    }
    stages.advance();
    slots.advance();
  });
}

/// 64 columns of a key, in fp16.
FMHA_DEVICE Registers<u32, kTmemChunkColumns> widened_key(SharedAddress stage, int key, int column) {
  constexpr StoredTile kTile = kStored<false>;
  Registers<u32, kTmemChunkColumns> pairs;
  if constexpr (kIsNvfp4) {
    const Words2 scales = e4m3_word_to_fp16(load_shared_word(stage + kTile.scales_offset(key) + column / 16));
#pragma unroll
    for (int chunk = 0; chunk < 2; ++chunk) {
      const Words4 codes = load_shared_words(stage + kTile.offset(key, column / 2 + chunk * kChunkBytes));
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const Words4 values = e2m1_word_to_fp16(codes[word]);
#pragma unroll
        for (int i = 0; i < 4; ++i)
          pairs[16 * chunk + 4 * word + i] =
              multiply_pairs<Element::kFp16>(values[i], repeat_half(scales[chunk], word / 2));
      }
    }
  } else {
#pragma unroll
    for (int chunk = 0; chunk < 4; ++chunk) {
      const Words4 codes = load_shared_words(stage + kTile.offset(key, column + chunk * kChunkBytes));
#pragma unroll
      for (int i = 0; i < 8; ++i) pairs[8 * chunk + i] = e4m3_word_to_fp16(codes[i / 2])[i % 2];
    }
  }
  return pairs;
}

/// A thread has a key.
FMHA_DEVICE void widen_keys(const Params& params, Shared shared, TmemAddress quarter) {
  fill_slots<false, kConfig.k_spans()>(
      params, shared, quarter, 0, [&](SharedAddress stage, int span, TmemAddress slot) {
#pragma unroll
        for (int column = 0; column < min(Config::kSpanColumns, kOperands.hd - span * Config::kSpanColumns);
             column += Panels::kColumns)
          tmem_store_chunk(slot.column(column / 2),
                           widened_key(stage, threadIdx.x % kWarpgroupThreads, span * Config::kSpanColumns + column));
      });
}

/// `codes` has four e2m1 columns of one key in each half. Gives two of those columns, each as a pair of both keys.
/// In bf16 the bits are only moved into place, which leaves the values 2^126 times too small.
FMHA_DEVICE Words2 e2m1_columns(u32 codes, int upper) {
  if constexpr (kElement == Element::kFp16) {
    const Words4 keys = e2m1_word_to_fp16(codes >> 8 * upper);
    return {__byte_perm(keys[0], keys[2], 0x5410), __byte_perm(keys[0], keys[2], 0x7632)};
  } else {
    constexpr u32 kMagnitudes = 0x01dc01dc, kOneValue = 0x81c081c0;
    const u32 both = select_bits(kMagnitudes, upper ? codes >> 6 : codes << 2, upper ? codes : codes << 8);
    return {both << 4 & kOneValue, both & kOneValue};
  }
}

/// The NVFP4 scales of the two blocks of V in a warp's quarter, as pairs of keys, to multiply `e2m1_columns` by. Four
/// threads need each pair, so the warp widens it once and hands it on through shared memory.
class WarpScales {
 public:
  FMHA_DEVICE WarpScales(Shared shared, int warp) : own_(shared.base + kConfig.warp_scales_offset(warp)) {}

  /// `block` is even.
  FMHA_DEVICE void widen(SharedAddress stage, int block) const {
    constexpr StoredTile kTile = kStored<true>;
    constexpr u32 kTwoTo118 = (127 + 118 << 7) * 0x10001;
    const int lane = lane_index();
#pragma unroll
    for (int first_pair = 0; first_pair < kConfig.tile_n / 2; first_pair += kWarpThreads) {
      const SharedAddress from = stage + kTile.scales_offset(2 * (first_pair + lane)) + block;
      const u32 bytes = load_shared_half(from) + (load_shared_half(from + kTile.scale_bytes) << 16);
      Words2 pairs{widen_pair<kElement, 0, 2>(bytes), widen_pair<kElement, 1, 3>(bytes)};
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        if constexpr (kElement == Element::kBf16) pairs[odd] = multiply_pairs<kElement>(pairs[odd], kTwoTo118);
        store_shared(place(first_pair / kRunPairs + lane / kRunPairs, odd, lane % 4) + lane / 4 % 4 * u32{sizeof(u32)},
                     __uint_as_float(pairs[odd]));
      }
    }
    __syncwarp();
  }

  /// For the four matrices of an `ldmatrix` from `first_key` on.
  FMHA_DEVICE Words4 of_matrices(int first_key) const {
    return load_shared_words(place(first_key / (2 * kRunPairs), lane_index() / kHalfLanes, lane_index() % 4));
  }

 private:
  static constexpr int kRunPairs = 16;  ///< of keys, in one `ldmatrix`

  /// Odd runs have their blocks swapped, against bank conflicts.
  FMHA_DEVICE SharedAddress place(int run, int block, int thread) const {
    return own_ + (8 * run + 4 * (block ^ run % 2) + thread) * kChunkBytes;
  }

  SharedAddress own_;
};

/// 32 keys of one or two pieces of 16 columns. ldmatrix transposes units of two bytes, so a thread gets neighbouring
/// columns of two keys, which go to lanes 8 apart.
template <int kPieces>
FMHA_DEVICE void widen_pieces(SharedAddress stage, const WarpScales& scales, int first_key, int first_piece,
                              TmemAddress to) {
  constexpr StoredTile kTile = kStored<true>;
  const int lane = lane_index();
  const auto load = [&](int chunk) {
    return ldmatrix_transposed(stage + kTile.offset(first_key + lane, chunk * kChunkBytes));
  };
  Registers<u32, 8> pairs[kPieces];
  if constexpr (kIsNvfp4) {
    const Words4 codes = load(first_piece / 2);
    const Words4 factors = scales.of_matrices(first_key);
#pragma unroll
    for (int matrix = 0; matrix < 4; ++matrix) {
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        const Words2 columns = e2m1_columns(codes[matrix], kPieces == 1 ? first_piece % 2 : piece);
#pragma unroll
        for (int odd = 0; odd < 2; ++odd)
          pairs[piece][2 * matrix + odd] = multiply_pairs<kElement>(columns[odd], factors[matrix]);
      }
    }
  } else {
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      const Words4 codes = load(first_piece + piece);
#pragma unroll
      for (int matrix = 0; matrix < 4; ++matrix) {
        pairs[piece][2 * matrix] = widen_pair<kElement, 0, 2>(codes[matrix]);
        pairs[piece][2 * matrix + 1] = widen_pair<kElement, 1, 3>(codes[matrix]);
      }
    }
  }
#pragma unroll
  for (int piece = 0; piece < kPieces; ++piece) tmem_store_quads(to, piece, pairs[piece]);
}

/// A warp has a quarter of each span's columns.
FMHA_DEVICE void widen_values(const Params& params, Shared shared, TmemAddress quarter, int warp, int group) {
  const WarpScales scales(shared, group * kWarpgroupWarps + warp);
  const auto fill = [&](SharedAddress stage, int span, TmemAddress slot) {
    const bool is_whole = kConfig.span_m(span) == kUmmaRows;
    const int first_piece = span * Config::kSpanColumns / kHalfLanes + (is_whole ? 2 * warp : warp);
    if constexpr (kIsNvfp4) scales.widen(stage, first_piece / 2 * 2);
    // Widening NVFP4 to fp16 takes the most registers, and a second softmax group leaves the fewest.
    constexpr bool kIsShort = kIsNvfp4 && kElement == Element::kFp16 && kConfig.softmax_groups() > 1;
#pragma unroll kIsShort ? 2 : kConfig.tile_n / kWarpThreads
    for (int key = 0; key < kConfig.tile_n; key += kWarpThreads) {
      if (is_whole)
        widen_pieces<2>(stage, scales, key, first_piece, slot.column(key / 2));
      else
        widen_pieces<1>(stage, scales, key, first_piece, slot.column(key / 2));
    }
  };
  fill_slots<true, kConfig.v_spans()>(params, shared, quarter, group, fill);
}

}  // namespace fmha::sm100::decode
