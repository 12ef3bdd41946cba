#include "candidates/builtin/pair_tables.hpp"

#include <algorithm>
#include <cstring>

#include "candidates/builtin/attention_arguments.hpp"
#include "core/parallel.hpp"

namespace fmha {

void add_pair_tables(Plan& plan, Argument& argument, size_t offset_bytes, const Problem& problem,
                     const std::string& name, int64_t heads_in_tile, int64_t tiles, const RowOfTile& row_of) {
  using abi::PairTables;
  constexpr const char* kLookUps = "expression_tensors";
  const std::shared_ptr<const PairRules> rules = PairRules::of(problem);
  if (!rules) return;
  if (!rules->look_ups().empty()) {
    argument.patches.push_back(address_patch(offset_bytes + offsetof(PairTables, look_ups), kLookUps));
    if (std::ranges::count(plan.workspaces, kLookUps, &Workspace::name) == 0)
      plan.workspaces.push_back(table_of(kLookUps, rules->look_ups()));
  }
  if (!problem.has_pair_mask()) return;

  const int64_t groups = rules->mask_heads() > 1 ? problem.heads / heads_in_tile : 1;
  std::vector<TableRow> rows(rules->mask_batches() * groups * tiles);
  parallel_for(std::ssize(rows), [&](int64_t i) {
    const int64_t head = i / tiles % groups * heads_in_tile;
    rows[i] = row_of(*rules, i / tiles / groups, {head, head + heads_in_tile}, i % tiles);
  });
  const size_t row_words = std::ranges::max_element(rows, {}, &TableRow::size)->size();
  TableRow words;
  for (const TableRow& row : rows) {
    words.insert(words.end(), row.begin(), row.end());
    words.insert(words.end(), row_words - row.size(), row.back());
  }
  const PairTables tables{.batch_rows = rules->mask_batches() > 1 ? static_cast<int>(groups * tiles) : 0,
                          .head_rows = groups > 1 ? static_cast<int>(tiles) : 0,
                          .row_words = static_cast<int>(row_words)};
  std::memcpy(&argument.bytes[offset_bytes], &tables, sizeof tables);
  add_workspace(plan, argument, offset_bytes + offsetof(PairTables, rows), table_of(name, words));
}

void add_cell_skips(Plan& plan, Argument& argument, size_t offset_bytes, const Problem& problem,
                    const CellTiles& tiles) {
  constexpr int64_t kCell = abi::CellSkips::kCell;
  const int64_t cells = ceil_div(tiles.are_keys ? problem.sq : problem.sk, kCell);
  const auto row_of = [&](const PairRules& rules, int64_t batch, KeyRange heads, int64_t tile) {
    TableRow row(2 * (cells + 1), static_cast<abi::u32>(cells * kCell));
    for (int64_t cell = cells - 1; cell >= 0; --cell) {
      const KeyRange own = tiles.tokens(tile), other{cell * kCell, (cell + 1) * kCell};
      const Cover cover = rules.cover({batch, heads, tiles.are_keys ? other : own, tiles.are_keys ? own : other});
      row[2 * cell] = cover != Cover::kNone ? other.begin : row[2 * cell + 2];
      row[2 * cell + 1] = cover != Cover::kAll ? other.begin : row[2 * cell + 3];
    }
    return row;
  };
  add_pair_tables(plan, argument, offset_bytes, problem, tiles.name, tiles.heads, tiles.count, row_of);
}

TableRow tile_list(const Problem& problem, const PairRules& rules, const abi::PrefillLayout& layout, int64_t first_key,
                   int64_t batch, KeyRange heads, int64_t tile) {
  using abi::TileList;
  const int64_t end_key = problem.sequence(batch).seen_keys().end;
  const auto kv_tiles = static_cast<int>(ceil_div(std::max<int64_t>(end_key - first_key, 0), layout.tile_n));
  const int subtiles = layout.subtiles * layout.cluster;
  TableRow row(TileList::kEntries);
  for (int kv_tile = 0; kv_tile < kv_tiles; ++kv_tile) {
    const int64_t key = first_key + int64_t{kv_tile} * layout.tile_n;
    abi::u32 masked = 0;
    bool is_needed = false;
    for (int subtile = 0; subtile < subtiles; ++subtile) {
      const int64_t query = tile * layout.tile_positions() + int64_t{subtile} * layout.subtile_positions();
      const Cover cover =
          rules.cover({batch, heads, {query, query + layout.subtile_positions()}, {key, key + layout.tile_n}});
      if (cover != Cover::kAll) masked |= 1U << subtile;
      if (cover == Cover::kNone) continue;
      is_needed = true;
      row[TileList::kEnds + subtile] = row[TileList::kCount] + 1;
    }
    if (!is_needed) continue;
    row.push_back(TileList::entry(kv_tile, masked));
    ++row[TileList::kCount];
    for (int subtile = 0; subtile < subtiles; ++subtile)
      if (row[TileList::kEnds + subtile] == 0) ++row[TileList::kSkips + subtile];
  }
  row.insert(row.end(), 2, TileList::entry(kv_tiles, 0));
  return row;
}

void add_tile_lists(Plan& plan, Argument& argument, size_t offset_bytes, const Problem& problem,
                    const abi::PrefillLayout& layout, int64_t first_key) {
  const auto row_of = [&](const PairRules& rules, int64_t batch, KeyRange heads, int64_t tile) {
    return tile_list(problem, rules, layout, first_key, batch, heads, tile);
  };
  add_pair_tables(plan, argument, offset_bytes, problem, "tile_lists", layout.pack,
                  ceil_div(problem.sq, layout.tile_positions()), row_of);
}

}  // namespace fmha
