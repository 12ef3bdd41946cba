#pragma once

#include "attention/mask.cuh"
#include "attention/pair_rules.cuh"
#include "attention/work_items.cuh"
#include "sm100/decode/shared.cuh"

namespace fmha::sm100::decode {

/// The part of a unit that lies in this CTA's stretch of the line.
struct Item {
  AttentionShape shape;  ///< of its sequence
  PackedRows rows;
  int kv_tiles;    ///< at least one, which the mask may hide
  int unit_begin;  ///< on the line
  int unit_end;
  bool is_last;  ///< of the CTA

  FMHA_DEVICE Item(const Params& params, const UnitRun& run, int begin, int end)
      : shape(params.shape.of({run.queries, run.keys, run.diagonal})) {
    const int unit = run.unit_tiles.quotient(begin - run.begin);
    unit_begin = run.begin + unit * run.unit_tiles.value;
    unit_end = unit_begin + run.unit_tiles.value;
    is_last = kHasOneItem || unit_end >= end;

    const int head = run.row_tiles.quotient(unit), first_row = run.row_tiles.remainder(unit) * kConfig.tile_m;
    rows = {run.batch + params.kv_heads.quotient(head), params.kv_heads.remainder(head), first_row,
            min(kConfig.tile_m, shape.queries * shape.group.value - first_row)};

    const int stretch_tiles = min(end, unit_end) - begin;
    if constexpr (kHasPairMask) {
      const ListedTiles whole(params.pairs, rows.batch, rows.kv_head, run.row_tiles.remainder(unit));
      listed_ = whole.after(begin - unit_begin);
      kv_tiles = kHasOneTile ? 1 : min(stretch_tiles, max(uniform(whole.count()) - (begin - unit_begin), 1));
      return;
    }
    // A box must lie in one page, so it may start before the window does.
    const int seen = kOperands.aligned_key(first_key_of(shape, 0));
    first_key_ = (kOperands.paged ? seen / kBoxRows * kBoxRows : seen) + (begin - unit_begin) * kConfig.tile_n;
    const int keys = shape.key_end(rows.position_of(shape, rows.count - 1)) - first_key_;
    kv_tiles = kHasOneTile ? 1 : min(stretch_tiles, int(u32(max(keys, 1) + kConfig.tile_n - 1) / kConfig.tile_n));
  }

  struct KvTile {
    int key;  ///< its first
    bool needs_pair_mask;
  };

  /// In the order of their keys.
  FMHA_DEVICE KvTile kv_tile(int index) const {
    const ListedTiles::KvTile listed = listed_[index];
    return {first_key_ + listed.index * kConfig.tile_n, listed.needs_mask};
  }
  FMHA_DEVICE KvTile in_turn(int turn) const { return kv_tile(kLastKeysGoFirst ? kv_tiles - 1 - turn : turn); }

  /// Whether a row's KV head is the second of two that count as one.
  FMHA_DEVICE bool has_second_head(int row) const {
    return kConfig.tile_heads == 2 && 2 * shape.group.remainder(rows.first + row) >= shape.group.value;
  }

 private:
  ListedTiles listed_;
  int first_key_ = 0;
};

/// For a whole warp.
template <class Entry>
FMHA_DEVICE Entry load_entry(u64 table, int index) {
  Registers<Words4, sizeof(Entry) / sizeof(Words4)> words;
#pragma unroll
  for (int i = 0; i < sizeof(Entry) / sizeof(Words4); ++i) {
    words[i] = load_constant_words(table + u64(index) * sizeof(Entry) + i * sizeof(Words4));
#pragma unroll
    for (int j = 0; j < 4; ++j) words[i][j] = uniform(words[i][j]);
  }
  return __builtin_bit_cast(Entry, words);
}

/// For a whole warp. Unless the batch is ragged, it does not say who shares its units.
FMHA_DEVICE Stretch own_stretch(const Params& params) {
  if constexpr (kOperands.ragged) return load_entry<Stretch>(params.stretches, blockIdx.x);
  const int begin = blockIdx.x * params.cta_tiles;
  return {.run = params.run, .begin = begin, .end = min(begin + params.cta_tiles, params.tiles)};
}

/// For a whole warp. Every role walks the same items.
template <class Body>
FMHA_DEVICE void for_each_item(const Params& params, Body body) {
  Stretch left = own_stretch(params);
#pragma unroll 1
  for (;;) {
    const Item item(params, left.run, left.begin, left.end);
    left.run_index += item.unit_end == left.run.end;
    body(item);
    __syncwarp();
    if (item.is_last) return;
    left.begin = item.unit_end;
    if constexpr (kOperands.ragged) left.run = load_entry<UnitRun>(params.runs, left.run_index);
  }
}

/// Calls `body()` for every `kStride`-th of the CTA's KV tiles, from the `first` on.
template <int kStride, class Body>
FMHA_DEVICE void for_each_kv_tile(const Params& params, int first, Body body) {
  int left = -first;
  for_each_item(params, [&](const Item& item) {
#pragma unroll 1
    for (left += item.kv_tiles; left > 0; left -= kStride) body();
  });
}

}  // namespace fmha::sm100::decode
