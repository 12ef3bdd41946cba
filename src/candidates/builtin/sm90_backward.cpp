#include "abi/sm90_backward.hpp"

#include "candidates/builtin/backward.hpp"
#include "candidates/builtin/backward_plan.hpp"
#include "candidates/builtin/panel_maps.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

using BackwardLayout = abi::Sm90BackwardLayout;

/// A KV tile waits for the one before it in its head. So heads take turns in groups, which puts the two far enough
/// apart. The groups are equal, since a small last one would leave its longest tile running alone.
std::vector<abi::BackwardItem> backward_items(const Problem& problem, const BackwardLayout& layout,
                                              int64_t interleaved) {
  const int64_t heads = problem.batch * problem.kv_heads;
  const int64_t groups = std::max<int64_t>(heads / interleaved, 1);
  std::vector<abi::BackwardItem> items;
  for (int64_t group = 0; group < groups; ++group)
    for (int key = 0; key < problem.sk; key += BackwardLayout::kKeys)
      for (int64_t head = group * heads / groups; head < (group + 1) * heads / groups; ++head) {
        const abi::Band band = band_of(problem.sequence(head / problem.kv_heads));
        if (key >= band.keys) continue;
        abi::BackwardItem& item = items.emplace_back(abi::BackwardItem{band, static_cast<int>(head), key});
        const int begin = std::max(key, band.seen_begin()),
                  end = std::min(key + BackwardLayout::kKeys, band.seen_end());
        if (begin >= end) continue;
        item.q_begin = band.query_begin(begin) / layout.queries() * layout.queries();
        item.q_end = abi::align_up(band.query_end(end - 1), layout.queries());
      }
  return items;
}

OrUnsupported<Plan> plan_sm90_backward(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  using Params = abi::Sm90BackwardParams;
  const BackwardLayout layout{static_cast<int>(problem.hd), static_cast<int>(problem.hdv)};
  const int interleaved =
      tuned(requested, "interleave",
            std::max<int64_t>(8, ceil_div(2 * device.sm_count, ceil_div(problem.sk, BackwardLayout::kKeys))));
  const std::vector<abi::BackwardItem> items = backward_items(problem, layout, interleaved);
  BackwardPlan backward(problem, layout.queries(), true);
  backward.plan.tuning = {{"interleave", interleaved}};
  if (items.empty()) return backward.plan;

  Argument argument = Argument::of(Params{.common = backward.params(),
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
  backward.plan.launches.push_back({{"sm90/backward.cu", "sm90_backward", kernel_defines(problem, {})},
                                    line_shape(std::min<int64_t>(std::ssize(items), device.sm_count),
                                               BackwardLayout::kThreads, 1, layout.shared_bytes()),
                                    {std::move(argument)}});
  return backward.plan;
}

}  // namespace

Family sm90_backward() {
  return {.name = "sm90-backward",
          .summary = "the backward pass on TMA and wgmma, in one persistent kernel that repeats bit for bit",
          .archs = {90},
          .ran_on_hardware = true,
          .support = backward_support(128),
          .axes = {{"interleave", "KV heads whose tiles take turns in the order of work", 1, 1 << 20}},
          .plan = plan_sm90_backward,
          .suitability = [](const Problem&, const DeviceSpec&) { return 1; }};
}

}  // namespace fmha
