#include "candidates/builtin/stored_ds_plan.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <span>

#include "abi/stored_ds.hpp"
#include "candidates/builtin/backward_plan.hpp"
#include "candidates/builtin/dealer.hpp"
#include "candidates/builtin/panel_maps.hpp"
#include "candidates/builtin/split_tiles.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

using DsLayout = abi::StoredDsLayout;
constexpr int kPart = DsLayout::kPart;

/// One launch's part of a table of items.
struct Lists {
  int64_t offset_bytes = 0;
  int pairs = 0;
  uint32_t count = 0;
};

template <class Item>
Lists append_lists(std::vector<Item>& table, const std::vector<Item>& items, const Item& gap, int most_pairs,
                   const auto& steps_of) {
  const size_t first = table.size(), pairs = std::min<size_t>(most_pairs, items.size());
  Dealer dealer(static_cast<int>(pairs));
  std::vector<size_t> lengths(pairs);
  for (const Item& item : items) {
    const int pair = dealer.deal(steps_of(item)).worker;
    const size_t turn = lengths[pair]++;
    table.resize(std::max(table.size(), first + (turn + 1) * pairs), gap);
    table[first + turn * pairs + pair] = item;
  }
  return {static_cast<int64_t>(first * sizeof(Item)), static_cast<int>(pairs),
          static_cast<uint32_t>(table.size() - first)};
}

/// dS grows with the square of the length, so the two kernels take turns on as much of it as a budget allows.
class Rounds {
 public:
  struct Round {
    Lists keys;
    Lists queries;
  };

  Rounds(const Problem& problem, int side, int pairs)
      : problem_(problem),
        side_(side),
        pairs_(pairs),
        steps(problem, side, tile_keys()),
        tiles_per_head(static_cast<int>(ceil_div(problem.sk, tile_keys()))) {
    stored.resize(problem.batch * problem.kv_heads * tiles_per_head);
  }

  int tile_keys() const { return DsLayout::kCtas * side_; }
  int64_t bytes_of(const abi::BackwardItem& tile) const {
    return steps.count(tile) * side_ * tile_keys() * abi::kElementBytes;
  }

  /// With `splits` of 0, each round chooses its own.
  void add_all(std::span<const abi::BackwardItem> tiles, int64_t budget_bytes, int splits) {
    while (!tiles.empty()) {
      const size_t count = round_size(tiles, budget_bytes);
      add(tiles.first(count), splits);
      tiles = tiles.subspan(count);
    }
  }

 private:
  /// Of the sizes that use at least half the budget, the one that keeps the SMs busiest.
  size_t round_size(std::span<const abi::BackwardItem> tiles, int64_t budget_bytes) const {
    Dealer dealer(pairs_);
    size_t best = 1;
    double best_share = 0;
    int64_t bytes = 0;
    for (size_t i = 0; i < tiles.size(); ++i) {
      if ((bytes += bytes_of(tiles[i])) > budget_bytes) return best;
      dealer.deal(steps.count(tiles[i]));
      const double share = 2 * bytes < budget_bytes ? 0 : dealer.busy_share();
      if (share >= best_share) std::tie(best, best_share) = std::pair(i + 1, share);
    }
    return tiles.size();
  }

  void add(std::span<const abi::BackwardItem> tiles, int splits) {
    std::map<int, std::pair<abi::BackwardItem, int>> heads;  // each one's first tile, and the end of its keys
    int64_t blocks = 0;
    for (const abi::BackwardItem& tile : tiles) {
      stored[int64_t{tile.batch_kv_head} * tiles_per_head + tile.key / tile_keys()] = {tile.q_begin, tile.q_end,
                                                                                       static_cast<int>(blocks)};
      blocks += bytes_of(tile) / DsLayout::kBlockBytes;
      heads.try_emplace(tile.batch_kv_head, tile, 0).first->second.second = tile.key + tile_keys();
    }
    const std::vector<abi::KeysItem> keys = split(tiles, splits);
    most_blocks = std::max(most_blocks, blocks);

    std::vector<abi::QueriesItem> queries;
    for (const auto& [head, range] : heads) add_queries(queries, range.first, range.second);
    const auto length = [](const abi::QueriesItem& item) { return ceil_div(item.key_end - item.key_begin, kPart); };
    // The last items of a launch should be short. Those before keep each head's K in the L2.
    std::stable_sort(queries.end() - std::min<int64_t>(std::ssize(queries), 4 * int64_t{pairs_}), queries.end(),
                     [&](const auto& a, const auto& b) { return length(a) > length(b); });
    rounds.push_back({append_lists(keys_items, keys, {.tile = {.batch_kv_head = -1}}, pairs_,
                                   [&](const abi::KeysItem& item) { return steps.count(item.tile); }),
                      append_lists(queries_items, queries, {.batch_head = -1}, pairs_, length)});
  }

  /// A tile's pieces store its blocks in order.
  std::vector<abi::KeysItem> split(std::span<const abi::BackwardItem> tiles, int splits) {
    const TileSplitter splitter(tiles, steps, pairs_);
    const std::vector<TilePiece> pieces = splitter.split(splits > 0 ? splits : splitter.best_pieces());
    most_slots = std::max(most_slots, slots_for(pieces));
    std::vector<abi::KeysItem> items;
    int64_t blocks = 0;
    for (const TilePiece& piece : pieces) {
      items.push_back({piece.tile, piece.split, static_cast<int>(blocks)});
      blocks += bytes_of(piece.tile) / DsLayout::kBlockBytes;
    }
    return items;
  }

  void add_queries(std::vector<abi::QueriesItem>& items, const abi::BackwardItem& first, int key_end) {
    const abi::Band& band = first.band;
    for (int query = 0; query < band.queries; query += DsLayout::kItemQueries) {
      const KeyRange keys = steps.keys_for(first.batch_kv_head, {query, query + DsLayout::kItemQueries});
      const int begin = static_cast<int>(keys.begin), end = static_cast<int>(keys.end);
      if (std::max(begin, first.key) >= std::min(end, key_end)) continue;
      const int flags =
          (begin < first.key ? abi::QueriesItem::kAddsCarry : 0) | (end > key_end ? abi::QueriesItem::kKeepsCarry : 0);
      has_carries |= flags != 0;
      for (int64_t member = 0; member < problem_.group(); ++member)
        items.push_back({band, static_cast<int>(first.batch_kv_head * problem_.group() + member), query | flags,
                         std::max(begin, first.key) / kPart * kPart, std::min(end, key_end)});
    }
  }

  const Problem& problem_;
  int side_;
  int pairs_;

 public:
  const BackwardSteps steps;
  const int tiles_per_head;
  std::vector<Round> rounds;
  std::vector<abi::KeysItem> keys_items;
  std::vector<abi::QueriesItem> queries_items;
  std::vector<abi::StoredKeys> stored;
  int64_t most_blocks = 0;
  int most_slots = 0;
  bool has_carries = false;
};

Argument stored_ds_argument(const Problem& problem, const Rounds& rounds, BackwardPlan& backward) {
  using Params = abi::StoredDsParams;
  const DsLayout layout{static_cast<int>(problem.hd), static_cast<int>(problem.hdv)};
  const auto divisor = [](int64_t value) { return abi::Divisor::of(static_cast<int>(value)); };
  const int slot_bytes = rounds.tile_keys() * (layout.qk().columns + layout.v().columns) * int{sizeof(float)};
  Argument argument = Argument::of(Params{.common = backward.params(),
                                          .slots = {.slot_bytes = slot_bytes},
                                          .tiles_per_head = rounds.tiles_per_head,
                                          .heads = divisor(problem.heads),
                                          .kv_heads = divisor(problem.kv_heads),
                                          .group = divisor(problem.group())});
  argument.patches = backward.patches(offsetof(Params, common));
  const DeviceLayout tensors = layout_of(problem);
  argument.patches.insert(argument.patches.end(),
                          {{offsetof(Params, q), query_rows_map(problem, "q", tensors.q, problem.hd, kPart)},
                           {offsetof(Params, d_o), query_rows_map(problem, "do", tensors.o, problem.hdv, kPart)},
                           {offsetof(Params, k), stored_rows_map(problem, "k", tensors.k, problem.hd, kPart)},
                           {offsetof(Params, v), stored_rows_map(problem, "v", tensors.v, problem.hdv, kPart)}});
  Plan& plan = backward.plan;
  plan.workspaces.push_back(table_of("keys_items", rounds.keys_items));
  rounds.steps.add_table(plan, argument, offsetof(Params, pairs));
  add_split_slots(plan, argument, offsetof(Params, slots), rounds.most_slots, slot_bytes);
  if (rounds.queries_items.empty()) return argument;
  plan.workspaces.push_back(table_of("queries_items", rounds.queries_items));
  add_workspace(plan, argument, offsetof(Params, stored), table_of("stored_keys", rounds.stored));
  add_workspace(plan, argument, offsetof(Params, zeros),
                table_of("zeros", std::vector<std::byte>(DsLayout::kBlockBytes)));
  add_workspace(plan, argument, offsetof(Params, blocks), {"ds", rounds.most_blocks * DsLayout::kBlockBytes});
  if (rounds.has_carries)
    add_workspace(plan, argument, offsetof(Params, carries),
                  {"dq_sums", backward.stat_blocks() * layout.carry_bytes()});
  return argument;
}

}  // namespace

OrUnsupported<Plan> plan_stored_ds(const Problem& problem, const Tuning& requested, const DeviceSpec& device,
                                   const StoredDsKernels& kernels) {
  constexpr int64_t kLeastMib = 1024, kMostMib = 8192, kLeastTurns = 4, kMostItems = 1 << 22;
  const int pairs = device.sm_count / DsLayout::kCtas;
  Rounds rounds(problem, kernels.side, pairs);
  const int interleaved = tuned(requested, "interleave", ceil_div(2 * pairs, std::max(1, rounds.tiles_per_head)));
  const std::vector<abi::BackwardItem> tiles = rounds.steps.items(interleaved);
  int64_t largest_bytes = 0, all_bytes = 0;
  for (const abi::BackwardItem& tile : tiles) {
    largest_bytes = std::max(largest_bytes, rounds.bytes_of(tile));
    all_bytes += rounds.bytes_of(tile);
  }
  const int round_mib =
      tuned(requested, "round_mib", std::clamp(kLeastTurns * pairs * largest_bytes >> 20, kLeastMib, kMostMib));
  // Each round lists the queries of its heads again.
  const int64_t round_count = std::min(all_bytes / (int64_t{round_mib} << 20), std::ssize(tiles));
  if (round_count * problem.group() * ceil_div(problem.sq, DsLayout::kItemQueries) > kMostItems)
    return unsupported("its dS would take {} rounds of {} MiB: raise the tuning round_mib", round_count, round_mib);
  rounds.add_all(tiles, int64_t{round_mib} << 20, tuned(requested, "splits", 0));

  BackwardPlan backward(problem, kernels.side);
  backward.plan.tuning = {{"interleave", interleaved}, {"round_mib", round_mib}};
  if (requested.contains("splits")) backward.plan.tuning["splits"] = requested.at("splits");
  if (tiles.empty()) return backward.plan;
  const Argument common = stored_ds_argument(problem, rounds, backward);
  const auto launch = [&](const StoredDsKernels::Kernel& kernel, const char* table, const Lists& lists) {
    if (lists.pairs == 0) return;
    Argument argument = common;
    std::memcpy(&argument.bytes[offsetof(abi::StoredDsParams, item_count)], &lists.count, sizeof(lists.count));
    argument.patches.push_back({offsetof(abi::StoredDsParams, items), BufferRef{table, lists.offset_bytes}});
    backward.plan.launches.push_back(
        {kernel.source,
         line_shape(int64_t{lists.pairs} * DsLayout::kCtas, kernel.threads, DsLayout::kCtas, kernel.shared_bytes),
         {std::move(argument)}});
  };
  for (const Rounds::Round& round : rounds.rounds) {
    for (const StoredDsKernels::Kernel& kernel : kernels.keys) launch(kernel, "keys_items", round.keys);
    launch(kernels.queries, "queries_items", round.queries);
  }
  return backward.plan;
}

}  // namespace fmha
