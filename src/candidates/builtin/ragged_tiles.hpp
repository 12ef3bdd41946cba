#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "abi/prefill.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// What one KV head with so many keys takes of the L2 while its tiles run. Under a window, the older keys are done
/// with.
int64_t bytes_in_use(const Problem& problem, const abi::PrefillLayout& layout, int64_t keys);

struct RaggedTiles {
  std::vector<abi::TileOrder::Place> places;
  std::optional<int> split_tiles;  ///< how many of the last to split, where the order was made for that
};

/// The tiles of a ragged batch that have a query, in the order in which a persistent kernel is to take them. As in
/// abi::TileOrder, KV heads are grouped into L2 groups whose K and V stay in the L2, and an L2 group's longest tiles go
/// first. The shortest sequences come last, and even out the finish. Tiles that are bound by
/// memory are then spread among the others: overlap.hpp.
RaggedTiles ragged_tiles(const Problem& problem, const abi::PrefillLayout& layout, int64_t l2_group_bytes, int workers,
                         int splits);

}  // namespace fmha
