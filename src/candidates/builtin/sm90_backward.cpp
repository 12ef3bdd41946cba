#include "abi/sm90_backward.hpp"

#include "abi/sm90_wide_backward.hpp"
#include "candidates/builtin/backward.hpp"
#include "candidates/builtin/backward_plan.hpp"
#include "candidates/builtin/dealer.hpp"
#include "candidates/builtin/panel_maps.hpp"
#include "candidates/builtin/split_tiles.hpp"
#include "candidates/builtin/stored_ds_plan.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

using BackwardLayout = abi::Sm90BackwardLayout;

using Item = abi::Sm90BackwardItem;

/// Gives the Q tiles that an item would complete to one that ends well after it. That costs a pass over their sums, so
/// it is for items that complete at most half of theirs.
void defer_last_turns(std::vector<Item>& items, const BackwardSteps& walk, int sms) {
  const int tile_queries = walk.tile_queries();
  Dealer dealer(sms);
  std::vector<int64_t> ends;
  ends.reserve(items.size());
  for (const Item& item : items) ends.push_back(dealer.deal(walk.count(item.tile)).end);
  for (size_t i = 0; i < items.size(); ++i) {
    abi::BackwardItem last = items[i].tile;
    while (last.q_end > last.q_begin && walk.keys_for(last.batch_kv_head, {last.q_end - tile_queries, last.q_end}).end >
                                            last.key + BackwardLayout::kKeys)
      last.q_end -= tile_queries;
    const int64_t steps = walk.count(items[i].tile), safe_end = ends[i] + 4 + steps / 8;
    if (last.key == 0 || last.q_end == last.q_begin || 2 * walk.count(last) > steps) continue;
    for (size_t later = i + 1; later < std::min(items.size(), i + size_t{4} * sms) && items[i].defers == 0; ++later) {
      if (ends[later] < safe_end || items[later].deferred.q_end > 0) continue;
      items[later].deferred = last;
      items[i].defers = 1;
    }
  }
}

/// Under a window, each KV tile reaches a Q tile one tile after its neighbour does. If a whole group's steps lay
/// between the two, Q, dO and the sums would have left the L2 by then. The price is that the short KV tiles at a head's
/// end must keep pace with the long ones, so those have to be few.
bool walks_head_by_head(const Problem& problem) {
  return problem.group() > 1 && !problem.has_pair_mask() &&
         band_of(problem.sequence_of(problem.sq, problem.sk)).window <= problem.sq / 2;
}

StoredDsKernels wide_kernels(const Problem& problem) {
  using Wide = abi::WideBackwardLayout;
  const Wide layout{{static_cast<int>(problem.hd), static_cast<int>(problem.hdv)}};
  const auto kernel = [&](const std::string& name, int shared_bytes) {
    return StoredDsKernels::Kernel{
        {"sm90/backward/wide/" + name + ".cu", "sm90_backward_" + name, kernel_defines(problem, {})},
        Wide::kThreads,
        shared_bytes};
  };
  return {Wide::kSide, {kernel("keys", layout.keys_shared_bytes())}, kernel("queries", layout.dq_end_offset())};
}

OrUnsupported<Plan> plan_sm90_backward(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  constexpr int64_t kWidest = 128;
  if (std::max(problem.hd, problem.hdv) > kWidest)
    return plan_stored_ds(problem, requested, device, wide_kernels(problem));
  if (requested.contains("round_mib")) return unsupported("sm90-backward has rounds only above head dim 128");
  using Params = abi::Sm90BackwardParams;
  const BackwardLayout layout{static_cast<int>(problem.hd), static_cast<int>(problem.hdv)};
  // Few heads at a time keep their sums in the L2. But a KV tile may wait for the one before it in its head, so the two
  // should start far enough apart.
  const int64_t heads_at_once = device.sm_count / std::max<int64_t>(1, ceil_div(problem.sk, BackwardLayout::kKeys));
  const int interleaved =
      tuned(requested, "interleave",
            std::max<int64_t>(problem.deterministic ? 8 : 1, heads_at_once * (layout.is_narrow() ? 2 : 1)));
  const BackwardSteps steps(problem, layout.queries(), BackwardLayout::kKeys);
  const std::vector<abi::BackwardItem> tiles = steps.items(interleaved);
  const TileSplitter splitter(tiles, steps, device.sm_count);
  const int splits = tuned(requested, "splits", splitter.best_pieces());
  const std::vector<TilePiece> pieces = splitter.split(splits);
  std::vector<Item> items;
  items.reserve(pieces.size());
  for (const auto& [tile, split] : pieces) items.push_back({tile, split});
  if (problem.has_pair_mask()) {
    for (Item& item : items) item.first_cell = static_cast<abi::u32>(steps.first_cell(item.tile));
  } else if (layout.is_narrow()) {
    defer_last_turns(items, steps, device.sm_count);
  }
  BackwardPlan backward(problem, layout.queries(), true);
  backward.plan.tuning = {{"interleave", interleaved}, {"splits", splits}};
  if (items.empty()) return backward.plan;

  const int slot_bytes = BackwardLayout::kKeys * (layout.qk_columns() + layout.v_columns()) * int{sizeof(float)};
  Argument argument = Argument::of(Params{.common = backward.params(),
                                          .slots = {.slot_bytes = slot_bytes},
                                          .item_count = static_cast<int>(items.size()),
                                          .heads = abi::Divisor::of(static_cast<int>(problem.heads)),
                                          .kv_heads = abi::Divisor::of(static_cast<int>(problem.kv_heads))});
  const DeviceLayout tensors = layout_of(problem);
  argument.patches = backward.patches(offsetof(Params, common));
  argument.patches.insert(
      argument.patches.end(),
      {{offsetof(Params, q), query_rows_map(problem, "q", tensors.q, problem.hd, layout.queries())},
       {offsetof(Params, d_o), query_rows_map(problem, "do", tensors.o, problem.hdv, layout.queries())},
       {offsetof(Params, k), stored_rows_map(problem, "k", tensors.k, problem.hd, BackwardLayout::kKeys)},
       {offsetof(Params, v), stored_rows_map(problem, "v", tensors.v, problem.hdv, BackwardLayout::kKeys)}});
  argument.patches.push_back(
      {offsetof(Params, tickets), BufferRef{"turns", backward.stat_blocks() * 2 * kCounterBytes}});
  add_workspace(backward.plan, argument, offsetof(Params, items), table_of("items", items));
  if (problem.sk > BackwardLayout::kKeys)
    add_workspace(
        backward.plan, argument, offsetof(Params, sums),
        {"dq_sums", backward.stat_blocks() * abi::RowStats::kQueries * layout.qk_columns() * int64_t{sizeof(float)}});
  steps.add_table(backward.plan, argument, offsetof(Params, pairs));
  add_split_slots(backward.plan, argument, offsetof(Params, slots), slots_for(pieces), slot_bytes);
  backward.plan.launches.push_back({{"sm90/backward.cu", "sm90_backward",
                                     kernel_defines(problem, {{"deterministic", problem.deterministic},
                                                              {"head_by_head", walks_head_by_head(problem)}})},
                                    line_shape(std::min<int64_t>(std::ssize(items), device.sm_count),
                                               BackwardLayout::kThreads, 1, layout.shared_bytes()),
                                    {std::move(argument)}});
  return backward.plan;
}

}  // namespace

Family sm90_backward() {
  return {.name = "sm90-backward",
          .summary = "the backward pass on TMA and wgmma",
          .archs = {90},
          .ran_on_hardware = true,
          .support = backward_support(256),
          .axes = backward_axes(),
          .plan = plan_sm90_backward,
          .suitability = [](const Problem&, const DeviceSpec&) { return 1; }};
}

}  // namespace fmha
