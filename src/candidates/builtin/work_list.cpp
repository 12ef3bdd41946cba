#include "candidates/builtin/work_list.hpp"

#include <algorithm>
#include <cmath>
#include <queue>

#include "core/math.hpp"

namespace fmha {
namespace {

using abi::WorkItem;
using Tiles = std::vector<WorkItem>;

int blocks_in(const WorkItem& item) { return item.block_end - item.block_begin; }

WorkItem whole_tile(const Problem& problem, const WorkRules& rules, int batch, int64_t first_row, int64_t rows) {
  const Sequence sequence = problem.sequence(batch);
  KeyRange keys{sequence.first_visible_key(first_row / problem.group()),
                sequence.visible_keys((first_row + rows - 1) / problem.group())};
  if (problem.has_lists() && !problem.window) keys = {};
  const int64_t list_blocks = ceil_div(problem.topk, rules.block_keys);
  // Rows that see no key still get a block, which the mask hides.
  const int64_t range_blocks = std::max<int64_t>(ceil_div(keys.size(), rules.block_keys), list_blocks == 0 ? 1 : 0);
  return {.block_end = static_cast<int>(range_blocks + list_blocks),
          .range_blocks = static_cast<int>(range_blocks),
          .part = -1,
          .batch = batch,
          .first_row = static_cast<int>(first_row),
          .rows = static_cast<int>(rows),
          .first_key = static_cast<int>(keys.begin),
          .key_end = static_cast<int>(keys.end),
          .diagonal = static_cast<int>(sequence.diagonal),
          .parts = 1};
}

/// Of one KV head, the last rows first: under a causal mask those take longest. With lists, no tile has two positions.
Tiles tiles_of_sequence(const Problem& problem, const WorkRules& rules, int batch) {
  const int64_t rows = problem.sequence(batch).sq * problem.group();
  const int64_t run = problem.has_lists() ? problem.group() : rows;
  Tiles tiles;
  for (int64_t begin = 0; begin < rows; begin += run)
    for (int64_t row = 0; row < run; row += rules.tile_rows)
      tiles.push_back(whole_tile(problem, rules, batch, begin + row, std::min<int64_t>(rules.tile_rows, run - row)));
  std::ranges::reverse(tiles);
  return tiles;
}

/// Tiles that share keys stay together, for the L2. Long sequences go first, so that short ones fill the gaps.
Tiles tiles_in_order(const Problem& problem, const WorkRules& rules) {
  std::vector<Tiles> sequences;
  for (int batch = 0; batch < problem.batch; ++batch)
    if (Tiles tiles = tiles_of_sequence(problem, rules, batch); !tiles.empty()) sequences.push_back(std::move(tiles));
  std::ranges::stable_sort(sequences, std::greater{}, [](const Tiles& tiles) { return blocks_in(tiles.front()); });

  Tiles all;
  for (const Tiles& tiles : sequences)
    for (int kv_head = 0; kv_head < problem.kv_heads; ++kv_head)
      for (const WorkItem& tile : tiles) all.emplace_back(tile).kv_head = kv_head;
  return all;
}

/// Gives each tile to the worker with least to do, and cuts it where that worker would pass a limit.
class Deal {
 public:
  Deal(const Tiles& tiles, const WorkRules& rules, double limit) : rules_(&rules), limit_(limit) {
    for (int worker = 0; worker < rules.workers; ++worker) loads_.emplace(0, worker);
    for (const WorkItem& tile : tiles) deal(tile);
  }

  /// `floor` is what reading the keys takes, however they are dealt.
  double time(double floor) const {
    return std::max(longest_, floor) + (parts_ > 0 ? rules_->merge_cost + parts_ * rules_->merge_part_cost : 0);
  }

  WorkSchedule schedule() const {
    WorkSchedule result{.workers = std::clamp(static_cast<int>(dealt_.size()), 1, rules_->workers), .parts = parts_};
    result.table.resize(result.workers);
    std::vector<size_t> turns(result.workers);
    for (const auto& [worker, item] : dealt_) {
      const size_t turn = turns[worker]++;
      result.table.resize(std::max(result.table.size(), (turn + 2) * result.workers));
      result.table[turn * result.workers + worker] = item;
      if (item.part >= 0 && item.block_begin == 0) result.cut_tiles.push_back(item);
    }
    return result;
  }

 private:
  using Load = std::pair<double, int>;

  int blocks_to_take(const WorkItem& rest, double load, int parts_so_far) const {
    if (rules_->splits > 0) return static_cast<int>(ceil_div(blocks_in(rest), rules_->splits - parts_so_far));
    const double room = limit_ - load - rules_->item_cost;
    if (blocks_in(rest) <= room || room - rules_->part_cost < 1) return blocks_in(rest);
    return static_cast<int>(room - rules_->part_cost);
  }

  void deal(WorkItem rest) {
    const size_t first = dealt_.size();
    for (int parts = 0; blocks_in(rest) > 0; ++parts) {
      auto [load, worker] = loads_.top();
      loads_.pop();
      WorkItem item = rest;
      item.block_end = rest.block_begin += blocks_to_take(rest, load, parts);
      if (parts > 0 || blocks_in(rest) > 0) item.part = parts_++;
      load += blocks_in(item) + rules_->item_cost + (item.part >= 0 ? rules_->part_cost : 0);
      longest_ = std::max(longest_, load);
      loads_.emplace(load, worker);
      dealt_.emplace_back(worker, item);
    }
    for (size_t i = first; i < dealt_.size(); ++i) dealt_[i].second.parts = static_cast<int>(dealt_.size() - first);
  }

  const WorkRules* rules_;
  double limit_;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads_;
  std::vector<std::pair<int, WorkItem>> dealt_;  ///< by worker
  double longest_ = 0;
  int parts_ = 0;
};

}  // namespace

WorkSchedule schedule_work(const Problem& problem, const WorkRules& rules) {
  const Tiles tiles = tiles_in_order(problem, rules);
  double blocks = 0;
  for (const WorkItem& tile : tiles) blocks += blocks_in(tile);
  const double even = (blocks + rules.item_cost * static_cast<double>(tiles.size())) / rules.workers;
  const bool keys_are_read_once = std::ssize(tiles) <= problem.batch * problem.kv_heads;
  const double floor = std::max(even, keys_are_read_once ? blocks / rules.saturating_workers : 0);

  constexpr double kSlackGrowth = 1.3;
  Deal best(tiles, rules, HUGE_VAL);
  double slack = 0.5;
  while (rules.splits == 0 && even + slack + rules.merge_cost < best.time(floor)) {
    if (Deal deal(tiles, rules, even + slack); deal.time(floor) < best.time(floor)) best = std::move(deal);
    slack *= kSlackGrowth;
  }
  return best.schedule();
}

}  // namespace fmha
