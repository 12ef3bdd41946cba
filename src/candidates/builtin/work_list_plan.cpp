#include "candidates/builtin/work_list_plan.hpp"

#include <algorithm>
#include <cstring>

#include "abi/decode.hpp"
#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/decode_plan.hpp"
#include "candidates/builtin/work_list.hpp"
#include "core/math.hpp"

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
  using Params = abi::MergeSplitsParams;
  const int64_t log_sum_bytes = int64_t{schedule.splits} * rows * element_bytes(DType::kFp32);
  plan.workspaces.push_back({kValues, log_sum_bytes * problem.hdv});
  plan.workspaces.push_back({kLogSums, log_sum_bytes});

  Argument argument = Argument::of(Params{.shape = shape_of(problem), .outputs = outputs_of(layout_of(problem))});
  patch_attention<Params>(argument, problem);
  set_partials(argument, offsetof(Params, partials), rows);
  add_workspace(plan, argument, offsetof(Params, items), table_of("cut_tiles", schedule.split_tiles));
  LaunchShape shape =
      line_shape(std::ssize(schedule.split_tiles), static_cast<int>(problem.hdv / abi::kPieceColumns), 1, 0);
  shape.grid[1] = rows;
  plan.launches.push_back({.kernel = {"attention/merge_parts.cu", "merge_parts", kernel_defines(problem, {})},
                           .shape = shape,
                           .arguments = {std::move(argument)}});
}

/// The costs are those of sm90-latent on an H100.
WorkRules latent_rules(const Problem& problem, int side, int cluster, const Tuning& requested,
                       const DeviceSpec& device) {
  const int tile_rows = cluster * side;
  const double fill = static_cast<double>(std::min<int64_t>(tile_rows, packed_rows(problem))) / side;
  const int sms = std::min(tuned(requested, "sms", device.sm_count), device.sm_count);
  return {.tile_rows = tile_rows,
          .tile_keys = side,
          .workers = std::max(sms / cluster, 1),
          .splits = tuned(requested, "splits", 0),
          .item_cost = 1,
          .split_cost = std::min(fill, 1.0),
          .merge_cost = 2.5,
          .merge_split_cost = 0.03 * fill,
          .saturating_workers = device.sm_count * 2 / 3};
}

/// Dealing out too many splits would already fill the host's memory.
std::optional<Unsupported> check_splits(const Problem& problem, const WorkRules& rules) {
  constexpr int64_t kMaxGib = 16;
  const int64_t splits =
      std::min<int64_t>(rules.splits, ceil_div(problem.sk + problem.all_topk(), rules.tile_keys) + 1);
  const int64_t gib = splits * layout_of(problem).o.elements * element_bytes(DType::kFp32) >> 30;
  if (splits <= 1 || gib < kMaxGib) return std::nullopt;
  return unsupported("{} splits would leave {} GiB of partial results: ask for fewer, or for none", rules.splits, gib);
}

}  // namespace

std::vector<TuningAxis> latent_axes(std::vector<TuningAxis> own) {
  own.insert(own.end(),
             {{"splits", "splits of every tile's keys; by default, only those that even out the SMs", 1, 1024},
              {"sms", "the most SMs to use", 1, 1024}});
  return own;
}

OrUnsupported<Plan> plan_latent(const Problem& problem, const Tuning& requested, const DeviceSpec& device,
                                LatentKernel kernel) {
  const WorkRules rules = latent_rules(problem, kernel.side, kernel.cluster, requested, device);
  if (auto why = check_splits(problem, rules)) return *why;
  const WorkSchedule schedule = schedule_work(problem, rules);

  Plan plan{.launches = {{.kernel = {kernel.path, kernel.entry, kernel_defines(problem, kernel.tuning)},
                          .shape = line_shape(int64_t{schedule.workers} * kernel.cluster, kernel.threads,
                                              kernel.cluster, kernel.shared_bytes),
                          .arguments = {std::move(kernel.argument)}}},
            .tuning = kernel.tuning};
  plan.tuning["sms"] = int64_t{rules.workers} * kernel.cluster;
  if (rules.splits > 0) plan.tuning["splits"] = rules.splits;

  Argument& argument = plan.launches.front().arguments.front();
  add_workspace(plan, argument, kernel.work_offset_bytes + offsetof(abi::WorkList, items),
                table_of("work_items", schedule.table));
  schedule.lists.add_to(plan, argument, kernel.work_offset_bytes + offsetof(abi::WorkList, pairs), "tile_lists");
  if (problem.is_ragged() && (problem.chunk > 0 || problem.has_pair_rules()))
    add_workspace(plan, argument, kernel.work_offset_bytes + offsetof(abi::WorkList, sequences),
                  sequence_table(problem));
  if (schedule.splits == 0) return plan;
  const int rows = std::ranges::max(schedule.split_tiles, {}, &abi::WorkItem::rows).rows;
  set_partials(argument, kernel.work_offset_bytes + offsetof(abi::WorkList, partials), rows);
  add_merge(plan, problem, schedule, rows);
  return plan;
}

}  // namespace fmha
