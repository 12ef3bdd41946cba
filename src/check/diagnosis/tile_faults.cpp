#include "check/diagnosis/tile_faults.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/math.hpp"

namespace fmha::faults {
namespace {

/// How far a kernel may let logits pass its reference before it moves it: not at all, by 2^8, or nearly to fp16's end.
constexpr std::array kSlacks = {0.0, 8 * std::numbers::ln2, 14 * std::numbers::ln2};

struct Rescaling {
  bool values = true;
  bool weight = true;
};

Partial walk(const std::vector<Partial>& tiles, double slack, Rescaling rescales) {
  Partial state(std::ssize(tiles.front().values));
  for (const Partial& tile : tiles) {
    if (tile.maximum > state.maximum + slack) {
      Partial rescaled = state;
      rescaled.scale(std::exp(state.maximum - tile.maximum));
      if (rescales.values) state.values = rescaled.values;
      if (rescales.weight) state.weight = rescaled.weight;
      state.maximum = tile.maximum;
    }
    state.add(tile);
  }
  return state;
}

/// Calls `visit` with the end state of each usual online softmax that has at least `fewest_tiles` tiles.
void for_each_walk(const RowModel& row, const KernelTraits& kernel, Rescaling rescales, size_t fewest_tiles,
                   const std::function<void(const Partial&)>& visit) {
  for (const int64_t tile_keys : kernel.tile_keys) {
    std::vector<Partial> tiles = row.tiles(tile_keys);
    if (tiles.size() < fewest_tiles) continue;
    for (int direction = 0; direction < 2; ++direction) {
      for (const double slack : kSlacks) visit(walk(tiles, slack, rescales));
      std::ranges::reverse(tiles);
    }
  }
}

/// One tile of a row, and the right sums over all the others.
struct Struck {
  int64_t tile_keys;
  int64_t index;
  const Partial& own;
  Partial others;

  std::string name() const { return fmt::format("tile {} (keys {}-{})", index, begin(), begin() + tile_keys - 1); }
  int64_t begin() const { return index * tile_keys; }
};

void for_each_tile(const RowModel& row, const KernelTraits& kernel, const std::function<void(const Struck&)>& visit) {
  for (const int64_t tile_keys : kernel.tile_keys) {
    const std::vector<Partial> tiles = row.tiles(tile_keys);
    const int64_t count = std::ssize(tiles);
    if (count < 2) continue;
    std::vector<Partial> from(count + 1, Partial(row.problem().hdv));
    for (int64_t t = count - 1; t > 0; --t) from[t] = tiles[t].merged_with(from[t + 1]);
    Partial before(row.problem().hdv);
    for (int64_t t = 0; t < count; ++t) {
      visit({tile_keys, t, tiles[t], before.merged_with(from[t + 1])});
      before = before.merged_with(tiles[t]);
    }
  }
}

/// The sums over [begin, end), with each key's row of K, or of V, taken from key `source(key)`.
template <class Source>
Partial sum_misread(const RowModel& row, char tensor, int64_t begin, int64_t end, const Source& source) {
  end = std::min(end, row.visible_keys());
  if (tensor == 'K') return row.sum(begin, end, [&](int64_t key) { return row.logit(source(key)); });
  return row.sum(begin, end, {}, [&](int64_t key, double* to) { row.read_value(row.source(), source(key), to); });
}

void stale(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink, char tensor) {
  const int64_t keys = row.seen_keys();
  for_each_tile(row, kernel, [&](const Struck& tile) {
    for (const int64_t lag : {1, 2, -1}) {
      const int64_t shift = lag * tile.tile_keys;
      if (tile.begin() < shift || tile.begin() - shift >= keys) continue;
      const Partial misread = sum_misread(row, tensor, tile.begin(), tile.begin() + tile.tile_keys,
                                          [&](int64_t key) { return key - shift; });
      sink(fmt::format("a stale {0} tile: {1} uses the {0} of tile {2}", tensor, tile.name(), tile.index - lag),
           tile.others.merged_with(misread).finish());
    }
  });
  for (const int64_t tile_keys : kernel.tile_keys) {
    for (int64_t stages = 1; stages <= 3 && stages * tile_keys < keys; ++stages)
      sink(fmt::format("stale {} tiles: only its first {} keys are ever loaded", tensor, stages * tile_keys),
           sum_misread(row, tensor, 0, keys, [&](int64_t key) { return key % (stages * tile_keys); }).finish());
    if (tile_keys < keys)
      sink(fmt::format("stale {} tiles: each tile of {} keys uses the one before", tensor, tile_keys),
           sum_misread(row, tensor, 0, keys, [&](int64_t key) {
             return key < tile_keys ? key : key - tile_keys;
           }).finish());
  }
}

}  // namespace

void no_rescale(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  for_each_walk(row, kernel, {.values = false}, 2,
                [&](const Partial& state) { sink("no rescale of O when the running maximum grows", state.finish()); });
  for_each_walk(row, kernel, {.values = false, .weight = false}, 2, [&](const Partial& state) {
    sink("no rescale of O or of the sum when the running maximum grows", state.finish());
  });
}

void no_rescale_of_sum(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  for_each_walk(row, kernel, {.weight = false}, 2, [&](const Partial& state) {
    sink("no rescale of the row's sum when the running maximum grows", state.finish());
  });
}

void not_normalised(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  if (row.seen_keys() < 2) return;
  for_each_walk(row, kernel, {}, 1, [&](const Partial& state) {
    sink("an O that is never divided by the row's sum", {state.values, kNoClaim});
  });
}

void accumulator_overwritten(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  const Partial whole = row.sum(0, row.visible_keys());
  for (const int64_t tile_keys : kernel.tile_keys) {
    if (row.seen_keys() <= tile_keys) continue;
    for (const int64_t begin : {row.last_tile_start(tile_keys), int64_t{0}}) {
      Partial state = whole;
      state.scale(0);
      state.add(row.sum(begin, std::min(begin + tile_keys, row.visible_keys())));
      state.weight = whole.weight;
      sink(fmt::format("each P V overwriting O, which keeps only one tile of {} keys", tile_keys), state.finish());
    }
  }
}

void tile_dropped(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  for_each_tile(row, kernel, [&](const Struck& tile) {
    sink(fmt::format("{} being dropped", tile.name()), tile.others.finish());
    Partial weight_only = tile.own;
    std::ranges::fill(weight_only.values, 0);
    sink(fmt::format("{} being dropped from P V, though not from the sum", tile.name()),
         tile.others.merged_with(weight_only).finish());
  });
  for (const int64_t tile_keys : kernel.tile_keys)
    if (row.problem().mask != Mask::kNone && row.seen_keys() > tile_keys)
      sink(fmt::format("each row's last tile of {} keys being dropped", tile_keys),
           row.sum(0, row.last_tile_start(tile_keys)).finish());
}

void stale_k(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) { stale(row, kernel, sink, 'K'); }
void stale_v(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) { stale(row, kernel, sink, 'V'); }

void equal_split_weights(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  constexpr int64_t kMmaKeys = 16;
  const int64_t keys = row.seen_keys();
  for (const int64_t splits : kernel.splits) {
    for (const int64_t multiple : {kernel.tile_keys.front(), kMmaKeys}) {
      if (keys <= kernel.tile_keys.front()) continue;
      const int64_t share = round_up(ceil_div(keys, splits), multiple);
      Partial mean(row.problem().hdv);
      for (int64_t begin = 0; begin < row.visible_keys(); begin += share) {
        const Guess part = row.sum(begin, std::min(begin + share, row.visible_keys())).finish();
        std::ranges::transform(mean.values, part.o, mean.values.begin(), std::plus{});
        ++mean.weight;
      }
      sink(fmt::format("splits of {} keys merged with equal weights", share), {mean.finish().o, kNoClaim});
    }
  }
}

}  // namespace fmha::faults
