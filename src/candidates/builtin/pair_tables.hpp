#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "abi/prefill.hpp"
#include "device/plan.hpp"
#include "problem/pair_rules.hpp"

// The tables with which kernels skip what a pair mask hides: abi/pair_tables.hpp. Each `add_` function fills the
// PairTables at `offset_bytes` of an argument and adds the plan's workspaces. It does nothing without pair rules.

namespace fmha {

using TableRow = std::vector<abi::u32>;
/// A shorter row is padded with its last word.
using RowOfTile = std::function<TableRow(const PairRules&, int64_t batch, KeyRange heads, int64_t tile)>;

void add_pair_tables(Plan& plan, Argument& argument, size_t offset_bytes, const Problem& problem,
                     const std::string& name, int64_t heads_in_tile, int64_t tiles, const RowOfTile& row_of);

struct CellTiles {
  std::string name;  ///< of the workspace
  int64_t heads;     ///< query heads in a tile
  int64_t count;     ///< of the tiles of those heads
  bool are_keys;     ///< and so the cells are queries
  std::function<KeyRange(int64_t tile)> tokens;
};

void add_cell_skips(Plan& plan, Argument& argument, size_t offset_bytes, const Problem& problem,
                    const CellTiles& tiles);

/// One tile's abi::TileList. KV tiles are counted from `first_key`.
TableRow tile_list(const Problem& problem, const PairRules& rules, const abi::PrefillLayout& layout, int64_t first_key,
                   int64_t batch, KeyRange heads, int64_t tile);

void add_tile_lists(Plan& plan, Argument& argument, size_t offset_bytes, const Problem& problem,
                    const abi::PrefillLayout& layout, int64_t first_key);

}  // namespace fmha
