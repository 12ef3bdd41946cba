#include "candidates/builtin/pair_tables.hpp"

#include <algorithm>
#include <cstring>

#include "candidates/builtin/attention_arguments.hpp"
#include "core/parallel.hpp"

namespace fmha {

PairTable::PairTable(const Problem& problem, int64_t heads_in_tile, int64_t tiles, const RowOfTile& row_of)
    : rules_(PairRules::of(problem)), tiles_(tiles) {
  if (!problem.has_pair_mask()) return;
  if (rules_->mask_heads() > 1) groups_ = problem.heads / heads_in_tile;
  rows_.resize(rules_->mask_batches() * groups_ * tiles);
  parallel_for(std::ssize(rows_), [&](int64_t i) {
    const int64_t head = i / tiles % groups_ * heads_in_tile;
    rows_[i] = row_of(*rules_, i / tiles / groups_, {head, head + heads_in_tile}, i % tiles);
  });
  strides_ = {.batch_rows = rules_->mask_batches() > 1 ? static_cast<int>(groups_ * tiles) : 0,
              .head_rows = groups_ > 1 ? static_cast<int>(tiles) : 0,
              .row_words = static_cast<int>(std::ranges::max_element(rows_, {}, &TableRow::size)->size())};
}

std::span<const TableRow> PairTable::rows(int64_t batch) const {
  return std::span(rows_).subspan(batch * strides_.batch_rows, groups_ * tiles_);
}

std::span<const TableRow> PairTable::rows(int64_t batch, int64_t group) const {
  return rows(batch).subspan(group * strides_.head_rows, tiles_);
}

void PairTable::add_to(Plan& plan, Argument& argument, size_t offset_bytes, const std::string& name) const {
  using abi::PairTables;
  constexpr const char* kLookUps = "expression_tensors";
  if (!rules_) return;
  if (!rules_->look_ups().empty()) {
    argument.patches.push_back(address_patch(offset_bytes + offsetof(PairTables, look_ups), kLookUps));
    if (std::ranges::count(plan.workspaces, kLookUps, &Workspace::name) == 0)
      plan.workspaces.push_back(table_of(kLookUps, rules_->look_ups()));
  }
  if (is_empty()) return;

  TableRow words;
  for (const TableRow& row : rows_) {
    words.insert(words.end(), row.begin(), row.end());
    words.insert(words.end(), strides_.row_words - row.size(), row.back());
  }
  std::memcpy(&argument.bytes[offset_bytes], &strides_, sizeof strides_);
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
  PairTable(problem, tiles.heads, tiles.count, row_of).add_to(plan, argument, offset_bytes, tiles.name);
}

KeyRange queries_of_rows(const Problem& problem, int64_t tile, int64_t tile_rows) {
  return {tile * tile_rows / problem.group(), ceil_div((tile + 1) * tile_rows, problem.group())};
}

TableRow tile_list(const PairRules& rules, const PairBox& box, int tile_n, int subtiles) {
  using abi::TileList;
  const auto kv_tiles = static_cast<int>(ceil_div(std::max<int64_t>(box.keys.size(), 0), tile_n));
  const int64_t positions = box.queries.size() / subtiles;
  TableRow row(TileList::kEntries);
  for (int kv_tile = 0; kv_tile < kv_tiles; ++kv_tile) {
    const int64_t key = box.keys.begin + int64_t{kv_tile} * tile_n;
    abi::u32 masked = 0;
    bool is_needed = false;
    for (int subtile = 0; subtile < subtiles; ++subtile) {
      const int64_t query = box.queries.begin + subtile * positions;
      const Cover cover = rules.cover({box.batch, box.heads, {query, query + positions}, {key, key + tile_n}});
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

TableRow tile_list(const Problem& problem, const PairRules& rules, const abi::PrefillLayout& layout, int64_t first_key,
                   int64_t batch, KeyRange heads, int64_t tile) {
  const int subtiles = layout.subtiles * layout.cluster;
  const int64_t query = tile * layout.tile_positions();
  const KeyRange queries{query, query + int64_t{subtiles} * layout.subtile_positions()};
  return tile_list(rules, {batch, heads, queries, {first_key, problem.sequence(batch).seen_keys().end}}, layout.tile_n,
                   subtiles);
}

void add_tile_lists(Plan& plan, Argument& argument, size_t offset_bytes, const Problem& problem,
                    const abi::PrefillLayout& layout, int64_t first_key) {
  const auto row_of = [&](const PairRules& rules, int64_t batch, KeyRange heads, int64_t tile) {
    return tile_list(problem, rules, layout, first_key, batch, heads, tile);
  };
  PairTable(problem, layout.pack, ceil_div(problem.sq, layout.tile_positions()), row_of)
      .add_to(plan, argument, offset_bytes, "tile_lists");
}

}  // namespace fmha
