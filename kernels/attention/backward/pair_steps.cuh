#pragma once

#include "abi/backward.hpp"
#include "attention/pair_rules.cuh"

// Pair masks and ALiBi, for the backward kernels that take a KV tile through the Q tiles that see it.

namespace fmha::backward {

/// A KV tile's row of StepCell. Only under a pair mask may it be read.
template <int kTileQueries, int kTileKeys>
class StepRow {
 public:
  /// `key` is any of the tile's.
  FMHA_DEVICE StepRow(const PairTables& tables, int batch, int kv_head, int key)
      : address_(tables.row_address(batch, kv_head, u32(key) / kTileKeys)),
        last_cell_(u32(tables.row_words) / StepCell::kWords - 1) {}
  /// For queries of the sequence's Q tiles and of the one after them, and no later ones.
  FMHA_DEVICE StepRow(const PairTables& tables, u32 first_cell)
      : address_(tables.rows + u64{first_cell} * sizeof(StepCell)), last_cell_(kNoLimit) {}

  /// Where a query lies once the Q tiles that are not taken are left out.
  FMHA_DEVICE int packed(int query) const { return word(query, StepCell::kQueriesBefore) + u32(query) % kTileQueries; }
  /// The Q tiles that are taken between two of their edges.
  FMHA_DEVICE int count(int begin, int end) const {
    return u32(word(end, StepCell::kQueriesBefore) - word(begin, StepCell::kQueriesBefore)) / kTileQueries;
  }
  FMHA_DEVICE int previous(int query) const { return word(query, StepCell::kPrevious); }
  FMHA_DEVICE int turn(int query) const { return word(query, StepCell::kTurn); }
  FMHA_DEVICE bool is(int query, u32 flag) const { return word(query, StepCell::kFlags) & flag; }
  /// Among the 64 keys that have this one.
  FMHA_DEVICE bool has_hidden_pair(int query, int key) const {
    return kHasPairMask && is(query, StepCell::kMasked << u32(key) % kTileKeys / StepCell::kMaskedKeys);
  }

 private:
  static constexpr int kNoLimit = 0x7fffffff;

  FMHA_DEVICE int word(int query, StepCell::Word which) const {
    return load_constant_word(address_ +
                              (min(u32(query) / kTileQueries, last_cell_) * StepCell::kWords + which) * sizeof(u32));
  }

  u64 address_;
  int last_cell_;
};

/// So many queries and keys past a thread's first pair.
struct PairOffset {
  int queries;
  int keys;
};

/// The pairs that one thread holds in a step.
class ThreadPairs {
 public:
  FMHA_DEVICE ThreadPairs(const PairTables& tables, const Band& band, int batch, int head, int query, int key)
      : first_{tables.look_ups, batch, head, query, band.own_key(query), key},
        slope_(alibi_slope_log2(head)),
        distance_(float(band.own_key(query) - key)) {}

  /// Bit i says whether the pair at `offset_of(i)` is visible.
  template <class OffsetOf>
  FMHA_DEVICE u32 visible(OffsetOf offset_of) const {
    return visible_bits([&](int i) {
      const PairOffset offset = offset_of(i);
      formula::Pair pair = first_;
      pair.query += offset.queries;
      pair.position += offset.queries;
      pair.key += offset.keys;
      return pair;
    });
  }

  /// Adds any ALiBi to a query's LSE, which is as RowStats has it. The score must stay as it is for the softcap's
  /// slope.
  FMHA_DEVICE float biased(float lse, PairOffset offset) const {
    return kAlibiHeads > 0 ? fmaf(fabsf(distance_ + (offset.queries - offset.keys)), -slope_, lse) : lse;
  }

 private:
  formula::Pair first_;
  float slope_;
  float distance_;
};

}  // namespace fmha::backward
