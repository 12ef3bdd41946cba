#include "candidates/builtin/work_list.hpp"

#include <algorithm>
#include <cmath>
#include <queue>

#include "core/math.hpp"

namespace fmha {
namespace {

using abi::WorkItem;
using Tiles = std::vector<WorkItem>;

int kv_tiles_in(const WorkItem& item) { return item.kv_end - item.kv_begin; }

KeyRange range_of(const Problem& problem, const Sequence& sequence, int64_t first_row, int64_t rows) {
  if (problem.has_topk() && !problem.window) return {};
  return {sequence.first_visible_key(first_row / problem.group()),
          sequence.visible_keys((first_row + rows - 1) / problem.group())};
}

WorkItem whole_tile(const Problem& problem, const WorkRules& rules, int batch, int64_t first_row, int64_t rows) {
  const Sequence sequence = problem.sequence(batch);
  const KeyRange keys = range_of(problem, sequence, first_row, rows);
  const int64_t topk_tiles = ceil_div(problem.topk, rules.tile_keys) + ceil_div(problem.extra_topk, rules.tile_keys);
  // Rows that see no key still get a KV tile, which the mask hides.
  const int64_t range_tiles = std::max<int64_t>(ceil_div(keys.size(), rules.tile_keys), topk_tiles == 0 ? 1 : 0);
  return {.kv_end = static_cast<int>(range_tiles + topk_tiles),
          .range_tiles = static_cast<int>(range_tiles),
          .split = -1,
          .batch = batch,
          .first_row = static_cast<int>(first_row),
          .rows = static_cast<int>(rows),
          .first_key = static_cast<int>(keys.begin),
          .key_end = static_cast<int>(keys.end),
          .diagonal = static_cast<int>(sequence.diagonal),
          .splits = 1};
}

/// Of one KV head, the last rows first: under a causal mask those take longest. Under top-k, no tile has two positions.
Tiles tiles_of_sequence(const Problem& problem, const WorkRules& rules, int batch) {
  const int64_t rows = problem.sequence(batch).sq * problem.group();
  const int64_t run = problem.has_topk() ? problem.group() : rows;
  Tiles tiles;
  for (int64_t begin = 0; begin < rows; begin += run)
    for (int64_t row = 0; row < run; row += rules.tile_rows)
      tiles.push_back(whole_tile(problem, rules, batch, begin + row, std::min<int64_t>(rules.tile_rows, run - row)));
  std::ranges::reverse(tiles);
  return tiles;
}

PairTable range_lists(const Problem& problem, const WorkRules& rules) {
  const auto list_of = [&](const PairRules& pairs, int64_t batch, KeyRange heads, int64_t tile) {
    const Sequence sequence = problem.sequence(batch);
    const int64_t first_row = tile * rules.tile_rows;
    const int64_t rows = std::min<int64_t>(rules.tile_rows, sequence.sq * problem.group() - first_row);
    const KeyRange keys = rows > 0 ? range_of(problem, sequence, first_row, rows) : KeyRange{};
    return tile_list(pairs, {batch, heads, queries_of_rows(problem, tile, rules.tile_rows), keys}, rules.tile_keys);
  };
  return {problem, problem.group(), ceil_div(problem.sq * problem.group(), rules.tile_rows), list_of};
}

/// Tiles that share keys stay together, for the L2. Long sequences go first, so that short ones fill the gaps.
Tiles tiles_in_order(const Problem& problem, const WorkRules& rules, const PairTable& lists) {
  std::vector<Tiles> sequences;
  for (int batch = 0; batch < problem.batch; ++batch)
    if (Tiles tiles = tiles_of_sequence(problem, rules, batch); !tiles.empty()) sequences.push_back(std::move(tiles));
  std::ranges::stable_sort(sequences, std::greater{}, [](const Tiles& tiles) { return kv_tiles_in(tiles.front()); });

  Tiles all;
  for (const Tiles& tiles : sequences)
    for (int kv_head = 0; kv_head < problem.kv_heads; ++kv_head)
      for (const WorkItem& tile : tiles) all.emplace_back(tile).kv_head = kv_head;
  if (lists.is_empty()) return all;
  for (WorkItem& tile : all) {
    const TableRow& list = lists.rows(tile.batch, tile.kv_head)[tile.first_row / rules.tile_rows];
    tile.kv_end = tile.range_tiles = std::max(static_cast<int>(list[abi::TileList::kCount]), 1);
  }
  return all;
}

/// Gives each tile to the worker with the least to do, and splits it where that worker would pass a limit.
class Deal {
 public:
  Deal(const Tiles& tiles, const WorkRules& rules, double limit) : rules_(&rules), limit_(limit) {
    for (int worker = 0; worker < rules.workers; ++worker) loads_.emplace(0, worker);
    for (const WorkItem& tile : tiles) deal(tile);
  }

  /// `floor` is what reading the keys takes, however they are dealt.
  double time(double floor) const {
    return std::max(longest_, floor) + (splits_ > 0 ? rules_->merge_cost + splits_ * rules_->merge_split_cost : 0);
  }

  WorkSchedule schedule() const {
    WorkSchedule result{.workers = std::clamp(static_cast<int>(dealt_.size()), 1, rules_->workers), .splits = splits_};
    result.table.resize(result.workers);
    std::vector<size_t> turns(result.workers);
    for (const auto& [worker, item] : dealt_) {
      const size_t turn = turns[worker]++;
      result.table.resize(std::max(result.table.size(), (turn + 2) * result.workers));
      result.table[turn * result.workers + worker] = item;
      if (item.split >= 0 && item.kv_begin == 0) result.split_tiles.push_back(item);
    }
    return result;
  }

 private:
  using Load = std::pair<double, int>;

  int kv_tiles_to_take(const WorkItem& rest, double load, int splits_so_far) const {
    if (rules_->splits > 0) return static_cast<int>(ceil_div(kv_tiles_in(rest), rules_->splits - splits_so_far));
    const double room = limit_ - load - rules_->item_cost;
    if (kv_tiles_in(rest) <= room || room - rules_->split_cost < 1) return kv_tiles_in(rest);
    return static_cast<int>(room - rules_->split_cost);
  }

  void deal(WorkItem rest) {
    const size_t first = dealt_.size();
    for (int splits = 0; kv_tiles_in(rest) > 0; ++splits) {
      auto [load, worker] = loads_.top();
      loads_.pop();
      WorkItem item = rest;
      item.kv_end = rest.kv_begin += kv_tiles_to_take(rest, load, splits);
      if (splits > 0 || kv_tiles_in(rest) > 0) item.split = splits_++;
      load += kv_tiles_in(item) + rules_->item_cost + (item.split >= 0 ? rules_->split_cost : 0);
      longest_ = std::max(longest_, load);
      loads_.emplace(load, worker);
      dealt_.emplace_back(worker, item);
    }
    for (size_t i = first; i < dealt_.size(); ++i) dealt_[i].second.splits = static_cast<int>(dealt_.size() - first);
  }

  const WorkRules* rules_;
  double limit_;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads_;
  std::vector<std::pair<int, WorkItem>> dealt_;  ///< by worker
  double longest_ = 0;
  int splits_ = 0;
};

}  // namespace

WorkSchedule schedule_work(const Problem& problem, const WorkRules& rules) {
  PairTable lists = range_lists(problem, rules);
  const Tiles tiles = tiles_in_order(problem, rules, lists);
  double kv_tiles = 0;
  for (const WorkItem& tile : tiles) kv_tiles += kv_tiles_in(tile);
  const double even = (kv_tiles + rules.item_cost * static_cast<double>(tiles.size())) / rules.workers;
  const bool keys_are_read_once = std::ssize(tiles) <= problem.batch * problem.kv_heads;
  const double floor = std::max(even, keys_are_read_once ? kv_tiles / rules.saturating_workers : 0);

  constexpr double kSlackGrowth = 1.3;
  Deal best(tiles, rules, HUGE_VAL);
  double slack = 0.5;
  while (rules.splits == 0 && even + slack + rules.merge_cost < best.time(floor)) {
    if (Deal deal(tiles, rules, even + slack); deal.time(floor) < best.time(floor)) best = std::move(deal);
    slack *= kSlackGrowth;
  }
  WorkSchedule schedule = best.schedule();
  schedule.lists = std::move(lists);
  return schedule;
}

}  // namespace fmha
