#include "families/work_list_plan.hpp"

#include <algorithm>
#include <cstring>

#include "abi/decode.hpp"
#include "core/math.hpp"
#include "families/attention_arguments.hpp"
#include "families/decode_plan.hpp"

namespace fmha {
namespace {

constexpr const char* kValues = "partial_values";
constexpr const char* kLogSums = "partial_log_sums";

void set_partials(Argument& argument, size_t offset_bytes, int rows) {
  std::memcpy(&argument.bytes[offset_bytes + offsetof(abi::Partials, rows)], &rows, sizeof rows);
  argument.patches.push_back(address_patch(offset_bytes + offsetof(abi::Partials, values), kValues));
  argument.patches.push_back(address_patch(offset_bytes + offsetof(abi::Partials, log_sums), kLogSums));
}

void add_merge(Plan& plan, const Problem& problem, const WorkSchedule& schedule, int rows) {
  using Params = abi::MergePartsParams;
  const int64_t log_sum_bytes = int64_t{schedule.parts} * rows * element_bytes(DType::kFp32);
  plan.workspaces.push_back({kValues, log_sum_bytes * problem.hdv});
  plan.workspaces.push_back({kLogSums, log_sum_bytes});

  Argument argument = Argument::of(Params{.shape = shape_of(problem), .outputs = outputs_of(layout_of(problem))});
  patch_attention<Params>(argument, problem);
  set_partials(argument, offsetof(Params, partials), rows);
  add_workspace(plan, argument, offsetof(Params, items), table_of("cut_tiles", schedule.cut_tiles));
  LaunchShape shape =
      line_shape(std::ssize(schedule.cut_tiles), static_cast<int>(problem.hdv / abi::kPieceColumns), 1, 0);
  shape.grid[1] = rows;
  plan.launches.push_back({.kernel = {"attention/merge_parts.cu", "merge_parts", kernel_defines(problem, {})},
                           .shape = shape,
                           .arguments = {std::move(argument)}});
}

}  // namespace

WorkRules latent_rules(const Problem& problem, int side, int cluster, const Tuning& requested,
                       const DeviceSpec& device) {
  const int tile_rows = cluster * side;
  const double fill = static_cast<double>(std::min<int64_t>(tile_rows, packed_rows(problem))) / side;
  const int sms = std::min(tuned(requested, "sms", device.sm_count), device.sm_count);
  return {.tile_rows = tile_rows,
          .block_keys = side,
          .workers = std::max(sms / cluster, 1),
          .splits = tuned(requested, "splits", 0),
          .item_cost = 1,
          .part_cost = std::min(fill, 1.0),
          .merge_cost = 2.5,
          .merge_part_cost = 0.03 * fill,
          .saturating_workers = device.sm_count * 2 / 3};
}

std::optional<Unsupported> check_splits(const Problem& problem, const WorkRules& rules) {
  constexpr int64_t kMostGib = 16;
  const int64_t parts = std::min<int64_t>(rules.splits, ceil_div(problem.sk + problem.topk, rules.block_keys) + 1);
  const int64_t gib = parts * layout_of(problem).o.elements * element_bytes(DType::kFp32) >> 30;
  if (parts <= 1 || gib < kMostGib) return std::nullopt;
  return unsupported("{} splits would leave {} GiB of partial results: ask for fewer, or for none", rules.splits, gib);
}

void add_scheduled_launch(Plan& plan, const Problem& problem, const WorkSchedule& schedule, Launch launch,
                          size_t offset_bytes) {
  Argument& argument = plan.launches.emplace_back(std::move(launch)).arguments.front();
  add_workspace(plan, argument, offset_bytes + offsetof(abi::WorkList, items), table_of("work_items", schedule.table));
  if (schedule.parts == 0) return;
  const int rows = std::ranges::max(schedule.cut_tiles, {}, &abi::WorkItem::rows).rows;
  set_partials(argument, offset_bytes + offsetof(abi::WorkList, partials), rows);
  add_merge(plan, problem, schedule, rows);
}

}  // namespace fmha
