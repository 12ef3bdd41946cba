#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "abi/prefill.hpp"
#include "device/plan.hpp"
#include "problem/pair_rules.hpp"

// The tables with which kernels skip what a pair mask hides: abi/pair_tables.hpp. Each `add_` function fills the
// PairTables at `offset_bytes` of an argument and adds the plan's workspaces. It does nothing without pair rules.

namespace fmha {

using TableRow = std::vector<abi::u32>;

/// A row of words for each tile of each sequence and group of heads. It has none without a pair mask.
class PairTable {
 public:
  /// A shorter row is padded with its last word.
  using RowOfTile = std::function<TableRow(const PairRules&, int64_t batch, KeyRange heads, int64_t tile)>;

  PairTable() = default;
  PairTable(const Problem& problem, int64_t heads_in_tile, int64_t tiles, const RowOfTile& row_of);

  bool is_empty() const { return rows_.empty(); }
  /// All of one sequence's, or of one group of heads.
  std::span<const TableRow> rows(int64_t batch) const;
  std::span<const TableRow> rows(int64_t batch, int64_t group) const;

  void add_to(Plan& plan, Argument& argument, size_t offset_bytes, const std::string& name) const;

 private:
  std::shared_ptr<const PairRules> rules_;
  abi::PairTables strides_{};
  int64_t groups_ = 1;
  int64_t tiles_ = 0;
  std::vector<TableRow> rows_;
};

struct CellTiles {
  std::string name;  ///< of the workspace
  int64_t heads;     ///< query heads in a tile
  int64_t count;     ///< of the tiles of those heads
  bool are_keys;     ///< and so the cells are queries
  std::function<KeyRange(int64_t tile)> tokens;
};

void add_cell_skips(Plan& plan, Argument& argument, size_t offset_bytes, const Problem& problem,
                    const CellTiles& tiles);

/// The queries that so many packed rows of a KV head have a part of.
KeyRange queries_of_rows(const Problem& problem, int64_t tile, int64_t tile_rows);

/// The abi::TileList of a box, whose keys are cut into KV tiles and whose queries into equal Q subtiles.
TableRow tile_list(const PairRules& rules, const PairBox& box, int tile_n, int subtiles = 1);
/// That of a prefill kernel's tile. KV tiles are counted from `first_key`.
TableRow tile_list(const Problem& problem, const PairRules& rules, const abi::PrefillLayout& layout, int64_t first_key,
                   int64_t batch, KeyRange heads, int64_t tile);

void add_tile_lists(Plan& plan, Argument& argument, size_t offset_bytes, const Problem& problem,
                    const abi::PrefillLayout& layout, int64_t first_key);

}  // namespace fmha
