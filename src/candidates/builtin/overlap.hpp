#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

// A batch that mixes decode with prefill has tiles that are bound by memory and tiles that are bound by arithmetic. If
// one kind runs after the other, each leaves the other's resource idle. Well under all of the SMs can saturate the
// memory, so the rest can compute meanwhile.

namespace fmha {

struct TileCost {
  double time;       ///< on an SM whose loads never wait
  bool is_streamed;  ///< no other tile reads its keys, so it draws on the memory for all that time
};

struct OverlapRules {
  int workers;            ///< each takes the next tile when it is free
  double saturating;      ///< so many streamed tiles take the memory's whole bandwidth
  int splits = 1;         ///< of each tile that is split
  double split_time = 0;  ///< what a split takes on top of its keys
};

struct Overlap {
  std::vector<size_t> order;  ///< of the tiles; each kind keeps its own
  int split_tiles = 0;        ///< the last of the order, all streamed
};

/// None unless there are tiles of both kinds, and another order is clearly faster than the one that they are given in.
std::optional<Overlap> overlap_tiles(std::span<const TileCost> tiles, const OverlapRules& rules);

}  // namespace fmha
