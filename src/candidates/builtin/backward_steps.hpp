#pragma once

#include <span>
#include <vector>

#include "abi/backward.hpp"
#include "device/plan.hpp"
#include "problem/pair_rules.hpp"

namespace fmha {

/// The Q tiles through which a backward kernel takes each KV tile. They are a range, unless a pair mask hides some.
///
/// The query heads of a KV head take the same Q tiles. A Q tile that a pair mask hides wholly still gets one KV tile,
/// so that its dQ is written.
class BackwardSteps {
 public:
  BackwardSteps(const Problem& problem, int tile_queries, int tile_keys);

  int tile_queries() const { return tile_queries_; }

  /// The KV tiles of `interleaved` heads take turns, in the order of their keys. The groups of heads are equal, since a
  /// small last one would leave its longest tile running alone.
  std::vector<abi::BackwardItem> items(int64_t interleaved) const;
  /// Over all the heads of its group.
  int64_t count(const abi::BackwardItem& item) const;
  /// Without the hidden Q tiles at either end.
  abi::BackwardItem trimmed(abi::BackwardItem item) const;
  /// From the first key that adds to the dQ of these Q tiles, to the last.
  KeyRange keys_for(int batch_kv_head, KeyRange queries) const;

  /// Fills the PairTables at `offset_bytes` of an argument with the abi::StepCell.
  void add_table(Plan& plan, Argument& argument, size_t offset_bytes) const;
  /// Where an item's row begins in that table.
  size_t first_cell(const abi::BackwardItem& item) const;

 private:
  using Cell = abi::StepCell;

  /// Of the heads and sequences that have a mask of their own.
  int64_t mask_of(int64_t batch_kv_head) const;
  size_t row_start(int64_t mask, int64_t kv_tile) const { return (mask * kv_tiles_ + kv_tile) * (q_tiles_ + 1); }
  std::span<const Cell> row_of(const abi::BackwardItem& item) const;
  void fill_column(const PairRules& rules, int64_t mask, int64_t q_tile);
  void link_row(std::span<Cell> row) const;

  const Problem& problem_;
  int tile_queries_;
  int tile_keys_;
  int64_t q_tiles_;
  int64_t kv_tiles_;
  // Only under a pair mask:
  int64_t mask_batches_ = 1;
  int64_t mask_kv_heads_ = 1;
  std::vector<Cell> cells_;     ///< [mask][KV tile][Q tile, and one more]
  std::vector<KeyRange> keys_;  ///< [mask][Q tile]: from the first KV tile that takes it, to the last
};

}  // namespace fmha
