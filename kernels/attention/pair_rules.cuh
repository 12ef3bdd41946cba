#pragma once

#include "abi/attention.hpp"
#include "abi/pair_tables.hpp"
#include "attention/formula.cuh"
#include "attention/fragment.cuh"

// Masks by expression or tensor, expressions for the logits, and ALiBi. Each is nothing unless the problem asks for it.

#ifdef FMHA_MASK_SOURCE
#define FMHA_HAS_MASK 1
#else
#define FMHA_HAS_MASK 0
#define FMHA_MASK_SOURCE whole(1)
#endif
#ifdef FMHA_SCORE_SOURCE
#define FMHA_HAS_SCORE 1
#else
#define FMHA_HAS_SCORE 0
#define FMHA_SCORE_SOURCE score
#endif
#ifndef FMHA_ALIBI
#define FMHA_ALIBI 0
#endif

namespace fmha {

constexpr bool kHasPairMask = FMHA_HAS_MASK;
constexpr bool kHasScoreFormula = FMHA_HAS_SCORE;
constexpr int kAlibiHeads = FMHA_ALIBI;  ///< the largest power of two that is at most the heads; 0 without ALiBi
constexpr bool kChangesScores = kHasScoreFormula || kAlibiHeads > 0;
/// For a kernel that keeps its first maximum: a bias by distance would outgrow that in one KV tile after another.
constexpr bool kLastKeysGoFirst = kChangesScores;
constexpr bool kHasPairRules = kChangesScores || kHasPairMask;

namespace formula {

/// The variables of an expression.
struct Pair {
  u64 look_ups;
  Whole sequence, head, query, position, key;

  FMHA_DEVICE bool is_visible() const { return FMHA_MASK_SOURCE != 0; }
  FMHA_DEVICE float rescored([[maybe_unused]] float score) const { return FMHA_SCORE_SOURCE; }
};

}  // namespace formula

/// Bit i says whether `pair_of(i)` is visible. The loop stays rolled, so a long expression takes few registers.
template <int kCount = 32, class PairOf>
FMHA_DEVICE u32 visible_bits(PairOf pair_of) {
  constexpr int kAtOnce = min(kCount, 4);
  u32 bits = 0;
#pragma unroll 1
  for (int first = 0; first < kCount; first += kAtOnce) {
    u32 some = 0;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) some |= u32(pair_of(first + i).is_visible()) << i;
    bits |= some << first;
  }
  return bits;
}

/// Masks score i unless `pair_of(i)` is visible, for a warp that has no registers to spare.
template <int kCount, class PairOf>
FMHA_DEVICE void mask_in_loop(Registers<float, kCount>& scores, PairOf pair_of) {
  const u32 bits = visible_bits<kCount>(pair_of);
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    if (!(bits >> i & 1)) scores[i] = -kInfinity;
}

FMHA_DEVICE float alibi_slope_log2(int head) {
  const int eighths = head < kAlibiHeads ? 8 * (head + 1) : 8 * (head - kAlibiHeads) + 4;
  return ex2(float(eighths) * (-1.0f / max(kAlibiHeads, 1))) * kLog2E;
}

/// What the softmax multiplies by after `PairRows::change_scores`.
FMHA_DEVICE float scale_of_changed_scores(float scale_log2) { return kHasScoreFormula ? 1 : scale_log2; }

/// What a score loses for each key of distance, after any score expression.
FMHA_DEVICE float alibi_slope_of_scores(int head, float scale_log2) {
  return alibi_slope_log2(head) * rcp(scale_of_changed_scores(scale_log2));
}

/// A thread's rows of one KV tile.
template <class Layout>
class PairRows {
 public:
  /// `head_of(row)` and `position_of(row)` name the query in each.
  template <class HeadOf, class PositionOf>
  FMHA_DEVICE PairRows(const PairTables& tables, const AttentionShape& shape, int batch, HeadOf head_of,
                       PositionOf position_of, int first_key) {
    const int key = shape.first_key + first_key + Layout::first_column();
#pragma unroll
    for (int row = 0; row < Layout::kRows; ++row)
      firsts_[row] = {tables.look_ups, batch, head_of(row), position_of(row), shape.own_key(position_of(row)), key};
  }

  /// By the score expression alone.
  FMHA_DEVICE float rescored(float score, int index, float scale_log2) const {
    return pair_of(index).rescored(score * (scale_log2 * kLn2)) * kLog2E;
  }

  /// After any softcap, and before the masks. A score times `scale_log2` is a logit in base 2.
  template <int kCount>
  FMHA_DEVICE void change_scores(Registers<float, kCount>& scores, float scale_log2) const {
#pragma unroll
    for (int i = 0; kHasScoreFormula && i < kCount; ++i) scores[i] = rescored(scores[i], i, scale_log2);
    if constexpr (kAlibiHeads > 0) {
      PerRow<Layout> slope, distance;
#pragma unroll
      for (int row = 0; row < Layout::kRows; ++row) {
        slope[row] = alibi_slope_of_scores(firsts_[row].head, scale_log2);
        distance[row] = float(int(firsts_[row].position - firsts_[row].key));
      }
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        scores[i] =
            fmaf(fabsf(distance[Layout::row_of(i)] - Layout::column_of(i)), -slope[Layout::row_of(i)], scores[i]);
    }
  }

  template <int kCount>
  FMHA_DEVICE void mask(Registers<float, kCount>& scores) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      if (!pair_of(i).is_visible()) scores[i] = -kInfinity;
  }

  /// The mask of 32 scores from `first` on, for a thread that has one row.
  FMHA_DEVICE u32 visible_from(int first) const {
    static_assert(Layout::kRows == 1);
    return visible_bits([&](int i) { return pair_of(first + i); });
  }

  FMHA_DEVICE formula::Pair pair_of(int index) const {
    formula::Pair pair = firsts_[Layout::row_of(index)];
    pair.key += Layout::column_of(index);
    return pair;
  }

 private:
  PerRow<Layout, formula::Pair> firsts_;
};

/// The TileList of a tile that has no Q subtiles. Without a pair mask, it lists every KV tile.
class ListedTiles {
 public:
  struct KvTile {
    int index;
    bool needs_mask;
  };

  ListedTiles() = default;
  FMHA_DEVICE ListedTiles(const PairTables& tables, int batch, int head, int tile)
      : tables_(&tables), first_word_(tables.row_index(batch, head, tile) * tables.row_words) {}

  /// Only under a pair mask.
  FMHA_DEVICE int count() const { return word(TileList::kCount); }
  /// The list without its first `turns`, of which no more may be read than are left, or one.
  FMHA_DEVICE ListedTiles after(int turns) const {
    ListedTiles rest = *this;
    rest.first_word_ += min(turns, count());
    return rest;
  }
  /// From the count on, they lie past the keys.
  FMHA_DEVICE KvTile operator[](int turn) const {
    if constexpr (!kHasPairMask) return {turn, false};
    const u32 entry = word(min(TileList::kEntries + turn, tables_->row_words - 1));
    return {TileList::kv_tile_of(entry), (entry & 1) != 0};
  }

 private:
  FMHA_DEVICE u32 word(int index) const {
    return load_constant_word(tables_->rows + u64{first_word_ + index} * sizeof(u32));
  }

  const PairTables* tables_;
  u32 first_word_;
};

/// A tile's row of CellSkips.
class SkipRow {
 public:
  SkipRow() = default;
  FMHA_DEVICE SkipRow(const PairTables& tables, int batch, int head, int tile)
      : address_(tables.row_address(batch, head, tile)), last_cell_(tables.row_words / 2 - 1) {}

  /// Nothing is visible from `first` up to this.
  FMHA_DEVICE int skip_from(int first) const { return kHasPairMask ? max(first, cell_of(first).next_visible) : first; }
  FMHA_DEVICE bool needs_mask(int first, int count) const {
    return kHasPairMask && cell_of(first).next_hidden < first + count;
  }

 private:
  FMHA_DEVICE CellSkips cell_of(int place) const {
    const int cell = min(place / CellSkips::kCell, last_cell_);
    return __builtin_bit_cast(CellSkips, load_constant_two_words(address_ + cell * sizeof(CellSkips)));
  }

  u64 address_;
  int last_cell_;
};

}  // namespace fmha
