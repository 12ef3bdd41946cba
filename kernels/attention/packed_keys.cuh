#pragma once

#include "attention/topk_keys.cuh"
#include "attention/widen.cuh"

// Turning the keys of a packed cache into Q's type, a piece of 16 columns for each thread.
//
// A piece is 32 bytes both before and after: its codes and the word that holds their scale, and then its values. So
// cp.async can put it where the values belong, and the same thread unpacks it there with no barrier between.

namespace fmha {

constexpr int kPackedPieceColumns = 16;

struct PackedPiece {
  Words4 low;   ///< columns 0 to 7; or all the codes
  Words4 high;  ///< columns 8 to 15; or the scale, somewhere in word 0
};

/// One key of a cache. One that is not there reads as zeros, since its memory may hold NaN.
template <Packing kPacking>
class PackedKey {
 public:
  /// `index` is in the whole cache, or kNoKey.
  FMHA_DEVICE PackedKey(const PackedPages& pages, int index) : exists_(index != kNoKey) {
    const u32 key = max(index, 0);
    if constexpr (kPacking.has_scale_tensor) {
      row_ = pages.address + u64{key} * kPacking.row_bytes;
      scales_ = pages.scales + u64{key} * kPacking.scale_row_bytes;
    } else if constexpr (kPacking.scale_row_bytes == 0) {
      row_ = pages.address + u64{key} * kPacking.row_bytes;  // such pages have no padding
      scales_ = row_ + kPacking.scales_offset;
    } else {
      const u64 page = pages.address + pages.page_keys.quotient(key) * pages.page_bytes;
      const u64 place = u32(pages.page_keys.remainder(key));
      row_ = page + place * kPacking.row_bytes;
      scales_ = page + u64{u32(pages.page_keys.value)} * kPacking.row_bytes + place * kPacking.scale_row_bytes;
    }
  }

  FMHA_DEVICE bool exists() const { return exists_; }
  FMHA_DEVICE u64 codes_at(u32 column) const { return row_ + column * kPacking.code_bits / 8; }
  FMHA_DEVICE u64 scale_word_at(int column) const { return scales_ + (scale_offset(column) & ~3U); }
  static constexpr u32 scale_offset(u32 column) { return column / kPacking.block_columns * kPacking.scale_bytes(); }

  FMHA_DEVICE static Words4 load_codes(SharedAddress from) {
    if constexpr (kPacking.code_bits == 8) return load_shared_words(from);
    const Words2 nibbles = load_shared_two_words(from);
    return {nibbles[0], nibbles[1]};
  }

  /// A key that does not exist gives the bytes of key 0.
  FMHA_DEVICE PackedPiece load(int column) const {
    if (!is_coded(column)) return {load_early<4>(bf16_at(column)), load_early<4>(bf16_at(column) + sizeof(Words4))};
    return {load_early<kPacking.code_bits / 2>(codes_at(column)), load_early<1>(scale_word_at(column))};
  }

  /// The same piece by cp.async, to a tile whose swizzle or padding puts its halves at `low` and `high`.
  FMHA_DEVICE void copy(int column, SharedAddress low, SharedAddress high) const {
    const auto bytes = [&](int count) { return exists_ ? count : 0; };
    if (!is_coded(column)) {
      cp_async_16(low, bf16_at(column), bytes(16));
      cp_async_16(high, bf16_at(column) + sizeof(Words4), bytes(16));
      return;
    }
    if constexpr (kPacking.code_bits == 8)
      cp_async_16(low, codes_at(column), bytes(16));
    else
      cp_async_small<8>(low, codes_at(column), bytes(8));
    cp_async_small<4>(high, scale_word_at(column), bytes(4));
  }

  FMHA_DEVICE static PackedPiece unpack(const PackedPiece& piece, int column) {
    if (!is_coded(column)) return piece;
    const u32 scale = scale_pair(piece.high[0], column);
    return {unpack_half(piece.low, 0, scale), unpack_half(piece.low, 1, scale)};
  }

  /// Once this thread's `copy` has landed.
  FMHA_DEVICE static void unpack_in_place(int column, SharedAddress low, SharedAddress high) {
    if (!is_coded(column)) return;
    const Words4 codes = load_codes(low);
    const u32 scale = scale_pair(load_shared_word(high), column);
    store_shared(low, unpack_half(codes, 0, scale));
    store_shared(high, unpack_half(codes, 1, scale));
  }

 private:
  static constexpr Element kTo = kOperands.widened();  ///< bf16, unless it is NVFP4
  static constexpr u32 kBothHalves = 0x10001, kMinusZeros = 0x8000 * kBothHalves;
  static constexpr int kMantissaBits = kTo == Element::kBf16 ? 7 : 10, kBias = kTo == Element::kBf16 ? 127 : 15;

  FMHA_DEVICE static bool is_coded(int column) { return kPacking.bf16_offset == 0 || column < kPacking.coded_columns; }
  FMHA_DEVICE u64 bf16_at(int column) const {
    return row_ + u32(kPacking.bf16_offset + (column - kPacking.coded_columns) * kElementBytes);
  }

  /// In both halves, which is exact unless it is an fp32 other than a power of two.
  FMHA_DEVICE static u32 scale_pair(u32 word, int column) {
    if constexpr (kPacking.scale == Packing::kFp32) return pack_pair<kTo>(__uint_as_float(word), __uint_as_float(word));
    const u32 byte = word >> scale_offset(column) % 4 * 8 & 0xff;
    return kPacking.scale == Packing::kE8m0 ? byte * (kBothHalves << kMantissaBits) : widen_pair<kTo, 0, 0>(byte);
  }

  /// The two nibbles of a byte. Their bits are moved into place, and a product corrects the exponent's bias from 1.
  FMHA_DEVICE static u32 widen_e2m1_pair(u32 byte) {
    constexpr u32 kRebias = (2 * kBias - 1) << kMantissaBits;
    const u32 nibbles = byte | byte << 12;
    const u32 placed = (nibbles & 7 * kBothHalves) << (kMantissaBits - 1) | (nibbles & 8 * kBothHalves) << 12;
    return fma_pairs<kTo>(placed, kRebias * kBothHalves, kMinusZeros);
  }

  FMHA_DEVICE static Words4 unpack_half(const Words4& codes, int half, u32 scale) {
    Words4 pairs;
    if constexpr (kPacking.code_bits == 8) pairs = widen_words<kTo>(codes[2 * half], codes[2 * half + 1]);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kPacking.code_bits == 4) pairs[i] = widen_e2m1_pair(codes[half] >> 8 * i & 0xff);
      pairs[i] = fma_pairs<kTo>(pairs[i], scale, kMinusZeros);
    }
    return pairs;
  }

  u64 row_;
  u64 scales_;
  bool exists_;
};

/// Calls `body(key)` with the PackedKey at `index` of the first cache or the second; or of a V of its own.
template <bool kOfValues = false, class Body>
FMHA_DEVICE void with_packed_key(const PackedCaches& caches, bool is_extra, int index, Body body) {
  if constexpr (kOfValues) {
    return body(PackedKey<Packing::nvfp4(kOperands.hdv)>(caches.values, index));
  } else if constexpr (kOperands.has_extra_cache() && kOperands.extra_packing != kOperands.packing) {
    if (is_extra) return body(PackedKey<kOperands.extra_packing>(caches.extra, index));
  } else if constexpr (kOperands.has_extra_cache()) {
    return body(PackedKey<kOperands.packing>(is_extra ? caches.extra : caches.first, index));
  }
  if constexpr (kOperands.is_packed() && !kOfValues) body(PackedKey<kOperands.packing>(caches.first, index));
}

}  // namespace fmha
