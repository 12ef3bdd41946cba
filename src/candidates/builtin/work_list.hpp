#pragma once

#include <cstdint>
#include <vector>

#include "abi/work_list.hpp"
#include "problem/problem.hpp"

// Deals a problem out to the workers of a persistent kernel, on the host: abi/work_list.hpp.

namespace fmha {

/// How a kernel takes its work. Costs are in the time of one block of keys.
struct WorkRules {
  int tile_rows;
  int block_keys;
  int workers;
  int splits;              ///< the parts of every tile, or 0 to cut only where that evens out the workers
  double item_cost;        ///< of starting and ending an item
  double part_cost;        ///< on top, for one that is a part
  double merge_cost;       ///< of merging any parts at all
  double merge_part_cost;  ///< and each one
  int saturating_workers;  ///< so many draw the memory's whole bandwidth, if no two read the same keys
};

struct WorkSchedule {
  int workers = 0;                       ///< that have an item, or 1
  std::vector<abi::WorkItem> table;      ///< [turn][worker], with an empty item after each worker's last
  std::vector<abi::WorkItem> cut_tiles;  ///< the first part of each
  int parts = 0;
};

WorkSchedule schedule_work(const Problem& problem, const WorkRules& rules);

}  // namespace fmha
