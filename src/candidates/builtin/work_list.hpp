#pragma once

#include <cstdint>
#include <vector>

#include "abi/work_list.hpp"
#include "candidates/builtin/pair_tables.hpp"
#include "problem/problem.hpp"

// Deals a problem out to the workers of a persistent kernel, on the host: abi/work_list.hpp.

namespace fmha {

/// How a kernel takes its work. Costs are in the time of one KV tile.
struct WorkRules {
  int tile_rows;
  int tile_keys;
  int workers;
  int splits;               ///< of every tile, or 0 to split only where that evens out the workers
  double item_cost;         ///< of starting and ending an item
  double split_cost;        ///< on top, for one that is a split
  double merge_cost;        ///< of merging any splits at all
  double merge_split_cost;  ///< and each one
  int saturating_workers;   ///< so many draw the memory's whole bandwidth, if no two read the same keys
};

struct WorkSchedule {
  int workers = 0;                         ///< that have an item, or 1
  std::vector<abi::WorkItem> table;        ///< [turn][worker], with an empty item after each worker's last
  std::vector<abi::WorkItem> split_tiles;  ///< the first split of each
  int splits = 0;
  PairTable lists;  ///< the abi::TileList of each tile of rows, over the range of its items
};

WorkSchedule schedule_work(const Problem& problem, const WorkRules& rules);

}  // namespace fmha
