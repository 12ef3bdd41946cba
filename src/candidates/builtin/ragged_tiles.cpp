#include "candidates/builtin/ragged_tiles.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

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

std::vector<int> shortest_first(const Problem& problem) {
  std::vector<int> entries(problem.batch);
  std::iota(entries.begin(), entries.end(), 0);
  std::ranges::stable_sort(entries, {}, [&](int batch) { return problem.sequence(batch).seen_keys().size(); });
  return entries;
}

}  // namespace

int64_t bytes_in_use(const Problem& problem, const abi::PrefillLayout& layout, int64_t keys) {
  if (problem.window) keys = std::min(keys, *problem.window + layout.tile_positions());
  return keys * problem.key_and_value_bytes();
}

std::vector<Place> ragged_tiles(const Problem& problem, const abi::PrefillLayout& layout, int64_t l2_group_bytes) {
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

  std::vector<Place> places(tiles.size());
  std::ranges::transform(tiles, places.begin(), &RankedTile::place);
  return places;
}

}  // namespace fmha
