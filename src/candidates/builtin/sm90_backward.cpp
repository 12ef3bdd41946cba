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
using Params = abi::Sm90BackwardParams;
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

/// Under a causal mask, later KV tiles start one after another, each a Q tile behind its neighbour. With a whole
/// group's steps between the two, Q, dO and the sums have left the L2 by then. Items of fewer heads narrow that gap, at
/// the price of a slot for the dK and dV of each. With a single head in each, that costs more than it gains.
int group_splits_for(const Problem& problem, const BackwardLayout& layout, const DeviceSpec& device) {
  constexpr int64_t kMinQTiles = 16, kMostStepsApart = 4;
  const bool is_triangle = 2 * problem.visible_keys(0) < problem.sk && !problem.window_slides();
  const int64_t items = problem.batch * problem.kv_heads * ceil_div(problem.sk, BackwardLayout::kKeys);
  if (!is_triangle || problem.has_pair_mask() || items <= device.sm_count || problem.sq < kMinQTiles * layout.queries())
    return 1;
  for (int64_t heads = kMostStepsApart * layout.queries() / BackwardLayout::kKeys; heads > 1; --heads)
    if (problem.group() % heads == 0) return static_cast<int>(problem.group() / heads);
  return 1;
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

/// With no mask, KV tiles run abreast, and the last of a head ends two trips through the L2 after the first. In a
/// single wave nothing hides that, and clearing the sums before and converting them after is quicker.
bool wants_dq_pass(const Problem& problem, const DeviceSpec& device) {
  constexpr int64_t kMinKvTiles = 6;
  const int64_t kv_tiles = ceil_div(problem.sk, BackwardLayout::kKeys);
  return !problem.deterministic && !problem.is_masked() && kv_tiles >= kMinKvTiles && problem.sq <= 2 * problem.sk &&
         problem.batch * problem.heads * kv_tiles <= device.sm_count;
}

abi::SumBlock sum_block_for(const Problem& problem, const BackwardLayout& layout, bool has_dq_pass) {
  constexpr int kColumnBytes = abi::RowStats::kQueries * sizeof(float);
  const int used_columns = problem.hd > BackwardLayout::kPart ? static_cast<int>(problem.hd) : layout.qk_columns();
  return {.bytes = has_dq_pass || problem.sk > BackwardLayout::kKeys ? layout.qk_columns() * kColumnBytes : 0,
          .cleared_bytes = has_dq_pass ? used_columns * kColumnBytes : 0};
}

/// `walked` has `group_splits` KV heads for each of the problem's.
Argument argument_of(const Problem& problem, const Problem& walked, const BackwardLayout& layout,
                     const BackwardPlan& backward, int items, int ctas) {
  abi::BackwardParams common = backward.params();
  common.group = static_cast<int>(walked.group());
  Argument argument = Argument::of(Params{.common = common,
                                          .slots = {.slot_bytes = layout.slot_bytes()},
                                          .item_count = items,
                                          .last_ticket = static_cast<abi::u32>(items + ctas - 1),
                                          .heads = abi::Divisor::of(static_cast<int>(problem.heads)),
                                          .kv_heads = abi::Divisor::of(static_cast<int>(walked.kv_heads))});
  const DeviceLayout tensors = layout_of(problem);
  argument.patches = backward.patches(offsetof(Params, common));
  argument.patches.insert(
      argument.patches.end(),
      {{offsetof(Params, q), query_rows_map(problem, "q", tensors.q, problem.hd, layout.queries())},
       {offsetof(Params, d_o), query_rows_map(problem, "do", tensors.o, problem.hdv, layout.queries())},
       {offsetof(Params, k), stored_rows_map(problem, "k", tensors.k, problem.hd, BackwardLayout::kKeys)},
       {offsetof(Params, v), stored_rows_map(problem, "v", tensors.v, problem.hdv, BackwardLayout::kKeys)}});
  return argument;
}

Launch dependent_launch(KernelSource kernel, LaunchShape shape, Argument argument) {
  shape.is_dependent = true;
  return {std::move(kernel), shape, {std::move(argument)}};
}

OrUnsupported<Plan> plan_added_dq(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  const BackwardLayout layout{static_cast<int>(problem.hd), static_cast<int>(problem.hdv)};
  const bool has_dq_pass = tuned(requested, "dq_pass", wants_dq_pass(problem, device)) != 0;
  if (has_dq_pass && problem.deterministic) return unsupported("dq_pass=1 does not repeat bit for bit");
  const int group_splits = tuned(requested, "group_splits", group_splits_for(problem, layout, device));
  if (problem.group() % group_splits != 0 || (group_splits > 1 && problem.has_pair_mask()))
    return unsupported("group_splits must divide the {} query heads of a KV head, and be 1 under a pair mask",
                       problem.group());
  Problem walked = problem;
  walked.kv_heads *= group_splits;
  // Few heads at a time keep their sums in the L2. But a KV tile may wait for the one before it in its head, so the two
  // should start far enough apart.
  const int64_t heads_at_once = device.sm_count / std::max<int64_t>(1, ceil_div(problem.sk, BackwardLayout::kKeys));
  const int interleaved =
      tuned(requested, "interleave",
            std::max<int64_t>(problem.deterministic ? 8 : 1, heads_at_once * (layout.is_narrow() ? 2 : 1)));
  const BackwardSteps steps(walked, layout.queries(), BackwardLayout::kKeys);
  const std::vector<abi::BackwardItem> tiles = steps.items(interleaved);
  const TileSplitter splitter(tiles, steps, device.sm_count);
  const int splits = tuned(requested, "splits", splitter.best_pieces());
  const std::vector<TilePiece> pieces = joined_groups(splitter.split(splits), group_splits);
  std::vector<Item> items;
  items.reserve(pieces.size());
  for (const auto& [tile, split] : pieces) items.push_back({tile, split});
  if (problem.has_pair_mask()) {
    for (Item& item : items) item.first_cell = static_cast<abi::u32>(steps.first_cell(item.tile));
  } else if (layout.is_narrow() && !has_dq_pass) {
    defer_last_turns(items, steps, device.sm_count);
  }
  BackwardPlan backward(problem, layout.queries(), sum_block_for(problem, layout, has_dq_pass));
  Plan& plan = backward.plan;
  plan.tuning = {
      {"interleave", interleaved}, {"splits", splits}, {"group_splits", group_splits}, {"dq_pass", has_dq_pass}};
  if (items.empty()) return plan;

  const int count = static_cast<int>(items.size()), ctas = std::min(count, device.sm_count);
  Argument argument = argument_of(problem, walked, layout, backward, count, ctas);
  add_workspace(plan, argument, offsetof(Params, tickets), {"tickets", kCounterBytes, Workspace::Start::kZero});
  add_workspace(plan, argument, offsetof(Params, items), table_of("items", items));
  steps.add_table(plan, argument, offsetof(Params, pairs));
  add_split_slots(plan, argument, offsetof(Params, slots), slots_for(pieces), layout.slot_bytes());
  const auto defines = kernel_defines(problem, {{"deterministic", problem.deterministic},
                                                {"head_by_head", walks_head_by_head(walked)},
                                                {"group_splits", group_splits},
                                                {"dq_pass", has_dq_pass}});
  plan.launches.push_back(dependent_launch({"sm90/backward.cu", "sm90_backward", defines},
                                           line_shape(ctas, BackwardLayout::kThreads, 1, layout.shared_bytes()),
                                           argument));
  if (has_dq_pass)
    plan.launches.push_back(dependent_launch(
        {"sm90/backward/finish_dq.cu", "sm90_backward_finish_dq", defines},
        line_shape(backward.stat_blocks() * layout.qk_columns() / BackwardLayout::kPart, abi::kWarpgroupThreads, 1, 0),
        argument));
  return plan;
}

OrUnsupported<Plan> plan_sm90_backward(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  constexpr int64_t kWidest = 128;
  if (std::max(problem.hd, problem.hdv) <= kWidest) {
    if (requested.contains("round_mib")) return unsupported("sm90-backward has rounds only above head dim 128");
    return plan_added_dq(problem, requested, device);
  }
  for (const char* axis : {"group_splits", "dq_pass"})
    if (requested.contains(axis)) return unsupported("sm90-backward has {} only up to head dim 128", axis);
  return plan_stored_ds(problem, requested, device, wide_kernels(problem));
}

}  // namespace

Family sm90_backward() {
  std::vector<TuningAxis> axes = backward_axes();
  axes.push_back({"group_splits", "items among which a KV tile's query heads are shared out", 1, 1024});
  axes.push_back({"dq_pass", "1 has a launch of its own write dQ, so that no KV tile waits for another", 0, 1});
  return {.name = "sm90-backward",
          .summary = "the backward pass on TMA and wgmma",
          .archs = {90},
          .ran_on_hardware = true,
          .support = backward_support(256),
          .axes = std::move(axes),
          .plan = plan_sm90_backward,
          .suitability = [](const Problem&, const DeviceSpec&) { return 1; }};
}

}  // namespace fmha
