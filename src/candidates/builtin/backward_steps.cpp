#include "candidates/builtin/backward_steps.hpp"

#include <algorithm>
#include <cstring>

#include "candidates/builtin/backward_plan.hpp"
#include "candidates/builtin/pair_tables.hpp"
#include "core/math.hpp"
#include "core/parallel.hpp"

namespace fmha {

BackwardSteps::BackwardSteps(const Problem& problem, int tile_queries, int tile_keys)
    : problem_(problem),
      tile_queries_(tile_queries),
      tile_keys_(tile_keys),
      q_tiles_(ceil_div(problem.sq, tile_queries)),
      kv_tiles_(ceil_div(problem.sk, tile_keys)) {
  if (!problem.has_pair_mask()) return;
  const std::shared_ptr<const PairRules> rules = PairRules::of(problem);
  mask_batches_ = rules->mask_batches();
  mask_kv_heads_ = rules->mask_heads() > 1 ? problem.kv_heads : 1;
  const int64_t masks = mask_batches_ * mask_kv_heads_;
  cells_.resize(row_start(masks, 0));
  keys_.resize(masks * q_tiles_);
  parallel_for(masks * q_tiles_, [&](int64_t i) { fill_column(*rules, i / q_tiles_, i % q_tiles_); });
  for (int64_t row = 0; row < masks * kv_tiles_; ++row)
    link_row(std::span(cells_).subspan(row_start(0, row), q_tiles_ + 1));
}

void BackwardSteps::fill_column(const PairRules& rules, int64_t mask, int64_t q_tile) {
  const int64_t batch = mask / mask_kv_heads_, head = mask % mask_kv_heads_ * problem_.group();
  const Sequence sequence = problem_.sequence(batch);
  const KeyRange queries{q_tile * tile_queries_, std::min((q_tile + 1) * tile_queries_, sequence.sq)};
  if (queries.size() <= 0) return;
  const KeyRange range{sequence.first_visible_key(queries.begin), sequence.visible_keys(queries.end - 1)};
  if (range.size() <= 0) return;

  const auto cell_at = [&](int64_t kv_tile) -> Cell& { return cells_[row_start(mask, kv_tile) + q_tile]; };
  std::vector<int64_t> taken;
  for (int64_t kv_tile = range.begin / tile_keys_; kv_tile * tile_keys_ < range.end; ++kv_tile) {
    const auto cover_of = [&](int64_t key, int keys) {
      return rules.cover({batch, {head, head + problem_.group()}, queries, {key, key + keys}});
    };
    const Cover whole = cover_of(kv_tile * tile_keys_, tile_keys_);
    for (int part = 0; part < tile_keys_ / Cell::kMaskedKeys; ++part) {
      const int64_t key = kv_tile * tile_keys_ + int64_t{part} * Cell::kMaskedKeys;
      const Cover cover = whole == Cover::kSome ? cover_of(key, Cell::kMaskedKeys) : whole;
      if (cover != Cover::kAll || key + Cell::kMaskedKeys > sequence.sk)
        cell_at(kv_tile).flags |= Cell::kMasked << part;
    }
    if (whole != Cover::kNone) taken.push_back(kv_tile);
  }
  if (taken.empty()) taken.push_back(range.begin / tile_keys_);
  for (int turn = 0; turn < std::ssize(taken); ++turn) {
    cell_at(taken[turn]).turn = turn;
    cell_at(taken[turn]).flags |= Cell::kTaken;
  }
  cell_at(taken.back()).flags |= Cell::kLastTurn;
  keys_[mask * q_tiles_ + q_tile] = {taken.front() * tile_keys_, (taken.back() + 1) * tile_keys_};
}

void BackwardSteps::link_row(std::span<Cell> row) const {
  int query = 0, queries_before = 0, previous = -tile_queries_;
  for (Cell& cell : row) {
    cell.queries_before = queries_before;
    cell.previous = previous;
    if ((cell.flags & Cell::kTaken) != 0) {
      queries_before += tile_queries_;
      previous = query;
    }
    query += tile_queries_;
  }
}

int64_t BackwardSteps::mask_of(int64_t batch_kv_head) const {
  return batch_kv_head / problem_.kv_heads % mask_batches_ * mask_kv_heads_ + batch_kv_head % mask_kv_heads_;
}

size_t BackwardSteps::first_cell(const abi::BackwardItem& item) const {
  return row_start(mask_of(item.batch_kv_head), item.key / tile_keys_);
}

std::span<const abi::StepCell> BackwardSteps::row_of(const abi::BackwardItem& item) const {
  return std::span(cells_).subspan(first_cell(item), q_tiles_ + 1);
}

std::vector<abi::BackwardItem> BackwardSteps::items(int64_t interleaved) const {
  const int64_t heads = problem_.batch * problem_.kv_heads;
  const int64_t groups = std::max<int64_t>(heads / interleaved, 1);
  std::vector<abi::BackwardItem> items;
  for (int64_t group = 0; group < groups; ++group)
    for (int key = 0; key < problem_.sk; key += tile_keys_)
      for (int64_t head = group * heads / groups; head < (group + 1) * heads / groups; ++head) {
        const Sequence sequence = problem_.sequence(head / problem_.kv_heads);
        if (key >= sequence.sk) continue;
        abi::BackwardItem& item = items.emplace_back(abi::BackwardItem{band_of(sequence), static_cast<int>(head), key});
        const KeyRange seen = sequence.seen_keys();
        const int64_t begin = std::max<int64_t>(key, seen.begin), end = std::min<int64_t>(key + tile_keys_, seen.end);
        if (begin >= end) continue;
        item.q_begin = static_cast<int>(sequence.queries_of(begin).begin / tile_queries_ * tile_queries_);
        item.q_end = static_cast<int>(round_up(sequence.queries_of(end - 1).end, tile_queries_));
        item = trimmed(item);
      }
  return items;
}

int64_t BackwardSteps::count(const abi::BackwardItem& item) const {
  const auto packed = [&](int query) {
    return cells_.empty() ? query : row_of(item)[query / tile_queries_].queries_before;
  };
  return (packed(item.q_end) - packed(item.q_begin)) / tile_queries_ * problem_.group();
}

abi::BackwardItem BackwardSteps::trimmed(abi::BackwardItem item) const {
  if (cells_.empty()) return item;
  const std::span<const Cell> row = row_of(item);
  item.q_end = std::max(row[item.q_end / tile_queries_].previous + tile_queries_, item.q_begin);
  while (item.q_begin < item.q_end && (row[item.q_begin / tile_queries_].flags & Cell::kTaken) == 0)
    item.q_begin += tile_queries_;
  return item;
}

KeyRange BackwardSteps::keys_for(int batch_kv_head, KeyRange queries) const {
  const Sequence sequence = problem_.sequence(batch_kv_head / problem_.kv_heads);
  queries.end = std::min(queries.end, sequence.sq);
  const KeyRange range{sequence.first_visible_key(queries.begin), sequence.visible_keys(queries.end - 1)};
  if (cells_.empty()) return range;
  KeyRange taken{range.end, range.begin};
  for (int64_t q_tile = queries.begin / tile_queries_; q_tile * tile_queries_ < queries.end; ++q_tile)
    if (const KeyRange keys = keys_[mask_of(batch_kv_head) * q_tiles_ + q_tile]; keys.size() > 0)
      taken = {std::min(taken.begin, keys.begin), std::max(taken.end, keys.end)};
  return {std::max(range.begin, taken.begin), std::min(range.end, taken.end)};
}

void BackwardSteps::add_table(Plan& plan, Argument& argument, size_t offset_bytes) const {
  const auto words_of = [&](const PairRules& /*rules*/, int64_t batch, KeyRange heads, int64_t kv_tile) {
    const int64_t mask = mask_of(batch * problem_.kv_heads + heads.begin / problem_.group());
    TableRow words((q_tiles_ + 1) * Cell::kWords);
    std::memcpy(words.data(), &cells_[row_start(mask, kv_tile)], words.size() * sizeof(abi::u32));
    return words;
  };
  PairTable(problem_, problem_.group(), kv_tiles_, words_of).add_to(plan, argument, offset_bytes, "step_cells");
}

}  // namespace fmha
