#include "candidates/builtin/work_list.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

namespace fmha {
namespace {

using abi::WorkItem;

constexpr WorkRules kRules{.tile_rows = 64,
                           .tile_keys = 64,
                           .workers = 132,
                           .item_cost = 1,
                           .split_cost = 1,
                           .merge_cost = 2.5,
                           .merge_split_cost = 0.03,
                           .saturating_workers = 132};

/// What each worker reaches before its first empty item.
std::vector<std::vector<WorkItem>> items_by_worker(const WorkSchedule& schedule) {
  std::vector<std::vector<WorkItem>> items(schedule.workers);
  for (int worker = 0; worker < schedule.workers; ++worker)
    for (size_t index = worker; schedule.table.at(index).kv_end > 0; index += schedule.workers)
      items[worker].push_back(schedule.table[index]);
  return items;
}

int max_kv_tiles(const WorkSchedule& schedule) {
  int max = 0;
  for (const std::vector<WorkItem>& items : items_by_worker(schedule)) {
    int kv_tiles = 0;
    for (const WorkItem& item : items) kv_tiles += item.kv_end - item.kv_begin;
    max = std::max(max, kv_tiles);
  }
  return max;
}

Problem random_work(std::mt19937& random) {
  const auto up_to = [&](int64_t max) { return 1 + static_cast<int64_t>(random() % max); };
  Problem problem{.batch = up_to(4), .kv_heads = up_to(2), .sq = up_to(9), .sk = up_to(1 << up_to(13))};
  problem.heads = problem.kv_heads * up_to(130);
  problem.mask = Mask(up_to(3) - 1);
  if (problem.mask != Mask::kNone && up_to(2) == 1) problem.window = up_to(500);
  if (up_to(3) == 1) problem.topk = up_to(600);
  if (up_to(3) == 1) set_lengths(problem, {up_to(3) - 1, problem.sq}, {problem.sk, up_to(99) - 1});
  return problem;
}

/// The splits of one tile, in the order of their keys, cover each KV tile of each of its rows once.
void expect_whole(const Problem& problem, const std::vector<WorkItem>& splits) {
  const WorkItem& first = splits.front();
  int kv_tile = 0;
  for (int index = 0; const WorkItem& item : splits) {
    EXPECT_EQ(item.kv_begin, std::exchange(kv_tile, item.kv_end));
    EXPECT_EQ(item.split, splits.size() == 1 ? -1 : first.split + index++);
    EXPECT_EQ(item.splits, std::ssize(splits));
  }
  EXPECT_GE((kv_tile - first.range_tiles) * kRules.tile_keys, problem.topk);
  EXPECT_GE(first.range_tiles * kRules.tile_keys, first.key_end - first.first_key);

  const int64_t low = first.first_row / problem.group(), high = (first.first_row + first.rows - 1) / problem.group();
  EXPECT_TRUE(low == high || !problem.has_topk());
  if (problem.has_topk() && !problem.window) return;
  EXPECT_EQ(first.first_key, problem.sequence(first.batch).first_visible_key(low));
  EXPECT_EQ(first.key_end, problem.sequence(first.batch).visible_keys(high));
}

TEST(WorkList, CoversEveryRowAndKeyOnce) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300 && !HasFailure(); ++trial) {
    const Problem problem = random_work(random);
    SCOPED_TRACE(id_of(problem));
    WorkRules rules = kRules;
    rules.workers = 1 + trial % 140;
    rules.splits = trial % 4 == 0 ? 3 : 0;
    const WorkSchedule schedule = schedule_work(problem, rules);

    std::map<std::array<int, 3>, std::vector<WorkItem>> tiles;
    for (const std::vector<WorkItem>& items : items_by_worker(schedule))
      for (const WorkItem& item : items) tiles[{item.batch, item.kv_head, item.first_row}].push_back(item);
    std::map<std::array<int, 2>, int64_t> rows;
    std::set<int> first_splits;
    for (auto& [place, splits] : tiles) {
      std::ranges::sort(splits, {}, &WorkItem::kv_begin);
      expect_whole(problem, splits);
      int64_t& covered = rows[{place[0], place[1]}];
      EXPECT_EQ(splits[0].first_row, std::exchange(covered, covered + splits[0].rows));
      if (splits.size() > 1) first_splits.insert(splits[0].split);
    }
    for (int batch = 0; batch < problem.batch; ++batch)
      for (int head = 0; head < problem.kv_heads; ++head)
        EXPECT_EQ((rows[{batch, head}]), problem.sequence(batch).sq * problem.group());
    for (const WorkItem& tile : schedule.split_tiles) EXPECT_EQ(first_splits.erase(tile.split), 1);
    EXPECT_TRUE(first_splits.empty());
  }
}

TEST(WorkList, SplitsOnlyWhereThatEvensOutTheWorkers) {
  EXPECT_EQ(schedule_work({.batch = 128, .heads = 64, .sk = 4096}, kRules).splits, 0);
  // 140 tiles of 256 KV tiles: an even share is 272, and whole tiles would give some worker 512.
  EXPECT_LT(max_kv_tiles(schedule_work({.batch = 140, .heads = 64, .sk = 16384}, kRules)), 290);
  EXPECT_LT(max_kv_tiles(schedule_work({.heads = 64, .sk = 131072}, kRules)), 20);
}

TEST(WorkList, HasAWorkerEvenWithNoQueries) {
  Problem problem;
  set_lengths(problem, {0, 0}, {5, 9});
  const WorkSchedule schedule = schedule_work(problem, kRules);
  ASSERT_EQ(schedule.workers, 1);
  EXPECT_EQ(schedule.table.at(0).kv_end, 0);
}

}  // namespace
}  // namespace fmha
