#include "candidates/builtin/ragged_tiles.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "candidates/builtin/overlap.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

using Place = abi::TileOrder::Place;

struct RankedTile {
  Place place;
  int64_t l2_group;
  int64_t keys;
};

int64_t keys_of_tile(const Sequence& sequence, int64_t first, int64_t positions) {
  return sequence.visible_keys(std::min(first + positions, sequence.sq) - 1) - sequence.first_visible_key(first);
}

/// In units of one Q subtile on one key, at the full rate of the tensor cores.
constexpr double kLoneSubtileTime = 2.2;  // with no other's MMAs to hide its softmax
constexpr double kKeysToStartTile = 100;
constexpr double kKeysToEndSplit = 100;
/// Of all the SMs, the share that saturates the memory with lone Q subtiles.
constexpr double kSaturatingShare = 0.55;

TileCost cost_of(const Problem& problem, const abi::PrefillLayout& layout, const RankedTile& tile) {
  const int64_t queries = problem.sequence(tile.place.batch).sq;
  const int64_t positions =
      std::min<int64_t>(queries - int64_t{tile.place.tile} * layout.tile_positions(), layout.tile_positions());
  const auto subtiles = static_cast<double>(ceil_div(positions, layout.cluster * layout.subtile_positions()));
  return {.time = std::max(subtiles, kLoneSubtileTime) * (static_cast<double>(tile.keys) + kKeysToStartTile),
          .is_streamed = layout.is_streamed(problem.group(), queries) && subtiles <= 2};
}

std::vector<int> shortest_first(const Problem& problem) {
  std::vector<int> entries(problem.batch);
  std::iota(entries.begin(), entries.end(), 0);
  std::ranges::stable_sort(entries, {}, [&](int batch) { return problem.sequence(batch).seen_keys().size(); });
  return entries;
}

}  // namespace

int64_t bytes_in_use(const Problem& problem, const abi::PrefillLayout& layout, int64_t keys) {
  keys = std::min(keys, problem.widest_range() + layout.tile_positions());
  return keys * problem.key_and_value_bytes();
}

RaggedTiles ragged_tiles(const Problem& problem, const abi::PrefillLayout& layout, int64_t l2_group_bytes, int workers,
                         int splits) {
  const int packed_heads_per_kv_head = static_cast<int>(problem.group()) / layout.pack;
  const int64_t positions = layout.tile_positions();

  // L2 groups are filled from the end, so that the smallest one runs first.
  std::vector<RankedTile> tiles;
  int64_t l2_group = 0, bytes = 0;
  for (const int batch : shortest_first(problem)) {
    const Sequence sequence = problem.sequence(batch);
    const int64_t head_bytes = bytes_in_use(problem, layout, sequence.seen_keys().size());
    for (int kv_head = 0; kv_head < problem.kv_heads; ++kv_head) {
      bytes += head_bytes;
      if (bytes > l2_group_bytes) {
        ++l2_group;
        bytes = head_bytes;
      }
      for (int tile = 0; tile < ceil_div(sequence.sq, positions); ++tile)
        for (int packed_head = kv_head * packed_heads_per_kv_head;
             packed_head < (kv_head + 1) * packed_heads_per_kv_head; ++packed_head)
          tiles.push_back({{batch, packed_head, tile}, l2_group, keys_of_tile(sequence, tile * positions, positions)});
    }
  }
  std::ranges::stable_sort(tiles, std::greater{},
                           [](const RankedTile& tile) { return std::pair(tile.l2_group, tile.keys); });

  std::vector<TileCost> costs(tiles.size());
  std::ranges::transform(tiles, costs.begin(), [&](const RankedTile& tile) { return cost_of(problem, layout, tile); });
  const std::optional<Overlap> overlap =
      overlap_tiles(costs, {.workers = workers,
                            .saturating = kSaturatingShare * workers * layout.cluster,
                            .splits = splits,
                            .split_time = kLoneSubtileTime * kKeysToEndSplit});
  RaggedTiles result;
  for (size_t i = 0; i < tiles.size(); ++i) result.places.push_back(tiles[overlap ? overlap->order[i] : i].place);
  if (overlap) result.split_tiles = overlap->split_tiles;
  return result;
}

}  // namespace fmha
