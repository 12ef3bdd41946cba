#include "candidates/builtin/sm100_prefill.hpp"

#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/panel_maps.hpp"
#include "candidates/builtin/prefill_plan.hpp"
#include "candidates/builtin/sm100_prefill_choice.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

using Config = abi::Sm100PrefillConfig;

void narrow_value_boxes(Argument& params) {
  for (Argument::Patch& patch : params.patches) {
    if (patch.offset_bytes != offsetof(abi::PrefillParams, v)) continue;
    TensorMapShape& shape = std::get<TensorMapRef>(patch.value).shape;
    shape.box[0] = Config::kNarrowRowBytes / abi::kElementBytes;
    shape.swizzle = TensorMapShape::Swizzle::k64B;
  }
}

OrUnsupported<Plan> plan(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  const auto [config, splits] = choose_sm100_prefill(problem, requested, device);
  const abi::PrefillLayout& layout = config.layout;
  if (abi::kUmmaRows % layout.pack != 0) return unsupported("sm100-prefill needs a pack that is a power of two");
  if (config.tmem_columns_used() > abi::kTmemColumns)
    return unsupported("this tuning needs {} columns of tensor memory and there are {}: lower tile_m",
                       config.tmem_columns_used(), abi::kTmemColumns);
  if (tuned(requested, "q_buffers", layout.subtiles) < layout.subtiles)
    return unsupported("tile_m {} needs {} q_buffers or more", layout.subtiles * abi::kUmmaRows, layout.subtiles);

  OrUnsupported<Plan> result = plan_prefill(problem, requested, device, layout,
                                            {.path = "sm100/prefill.cu",
                                             .entry = "sm100_prefill",
                                             .threads = config.threads(),
                                             .shared_bytes = config.shared_bytes(),
                                             .splits = splits,
                                             .cluster_warps = config.cluster_warps(),
                                             .partial_bytes = config.partial_bytes(),
                                             .merges = false,
                                             .l2_scale = 2,
                                             .tuning = {{"cluster", layout.cluster},
                                                        {"q_buffers", config.q_buffers},
                                                        {"staged_panels", config.staged_panels},
                                                        {"late_keys", config.late_keys},
                                                        {"poly_eighths", config.poly_eighths}}});
  if (!result) return result;
  result->tuning["splits"] = splits;
  std::vector<Argument>& arguments = result->launches.front().arguments;
  if (config.has_narrow_v()) narrow_value_boxes(arguments.front());
  arguments.push_back(
      map_argument(output_map(problem, abi::kWarpThreads / config.staged_positions(), config.staged_positions())));
  add_merge_launch(*result, "sm100/prefill_merge.cu", "sm100_prefill_merge",
                   {.grid = {0, static_cast<uint32_t>(config.cluster_warps()),
                             static_cast<uint32_t>(ceil_div(config.log_sum_vector(), Config::kMergedVectors))},
                    .block = {Config::kMergeThreads, 1, 1}});
  return result;
}

}  // namespace

Family sm100_prefill() {
  return {.name = "sm100-prefill",
          .summary = "tcgen05; persistent, two query tiles in flight, CTA pairs, no maximum in the loop",
          .archs = {100, 103},
          .ran_on_hardware = false,
          .support = {.takes = basic_features() + view_features() + pair_features() +
                               Features{"fp8", "window", "softcap", "sinks", "transposed-v", "ragged", "paged",
                                        "shared-kv"}},
          .axes = prefill_axes(
              {{"tile_m", "query rows in a CTA", abi::kUmmaRows, 2 * abi::kUmmaRows, abi::kUmmaRows},
               {"tile_n", "keys in a KV tile", abi::kUmmaKeys, abi::kUmmaKeys},
               {"splits", "splits of the keys of each tile in the last wave", 1, kMaxSm100PrefillSplits},
               {"cluster", "2 for CTA pairs, which hold half of K and V each", 1, 2},
               {"q_buffers", "buffers for Q, of 128 rows each", 1, 4},
               {"staged_panels", "panels of 64 columns of O that can wait for TMA; 0 stores from registers", 0, 4},
               {"late_keys", "keys of a KV tile whose P follows once P V has started", 0, 64, 32},
               {"poly_eighths", "eighths of the exponentials computed by polynomial", 0, 8}}),
          .plan = plan,
          .suitability = prefill_suitability};
}

}  // namespace fmha
