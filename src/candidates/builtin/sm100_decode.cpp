#include "candidates/builtin/sm100_decode.hpp"

#include <algorithm>

#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/decode_plan.hpp"
#include "candidates/builtin/panel_maps.hpp"
#include "candidates/builtin/sm100_pipeline.hpp"

namespace fmha {
namespace {

/// The kernel's second and third arguments. An fp8 cache does not come by TMA, and leaves them blank.
void add_maps(Launch& launch, const Problem& problem, const abi::PipelineLayout& layout, int box_rows) {
  if (layout.widens()) {
    launch.arguments.insert(launch.arguments.end(), 2, Argument::of(TensorMapBytes{}));
    return;
  }
  launch.arguments.push_back(map_argument(key_map(problem, box_rows)));
  launch.arguments.push_back(
      map_argument(value_map(problem, layout.operands.v_transposed ? layout.v().rows : box_rows)));
}

OrUnsupported<Plan> plan(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  const abi::PipelineLayout layout = choose_pipeline(problem, requested, device);
  if (layout.widens() && layout.operands.v_transposed)
    return unsupported("sm100-decode widens an fp8 cache only if V is stored by rows");
  if (auto why = check_tma_limits(problem)) return *why;
  const int tile_m = decode_tile_m(problem, requested);
  if (layout.merge(tile_m, 1).partial_offset(1, 0) > layout.k_barriers_offset())
    return unsupported("the results of {} rows do not fit in the place of Q, K and V: raise stages", tile_m);
  const DecodeWork work(problem);
  auto [splits, cluster] = choose_split(work, tile_m, abi::kUmmaKeys, requested, device);
  if (layout.merge(tile_m, cluster).shared_bytes() > device.shared_bytes_per_block)
    cluster = tuned(requested, "cluster", 1);

  const int box_rows = layout.widens() ? 1 : key_box_rows(problem, abi::kUmmaKeys);
  Tuning tuning = tuning_of(layout);
  tuning.insert({{"tile_m", tile_m}, {"cluster", cluster}});
  OrUnsupported<Plan> result = plan_decode(work, layout.merge(tile_m, cluster),
                                           {.path = "sm100/decode.cu",
                                            .entry = "sm100_decode",
                                            .splits = splits,
                                            .key_multiple = abi::kUmmaKeys,
                                            .first_key = layout.widens() ? 0 : first_mapped_key(problem),
                                            .switches = {{"box_rows", box_rows}},
                                            .tuning = std::move(tuning)});
  if (result) add_maps(result->launches[0], problem, layout, box_rows);
  return result;
}

int suitability(const Problem& problem, const DeviceSpec& device) {
  const bool loads_by_tma = problem.kv_dtype() == problem.dtype;
  return loads_by_tma && has_small_boxes(problem) ? -2 : decode_suitability(problem, device);
}

}  // namespace

Family sm100_decode() {
  return {.name = "sm100-decode",
          .summary = "tcgen05 for few query rows: packed heads, keys split over the chip, one launch",
          .archs = {100, 103},
          .ran_on_hardware = false,
          .support = {.takes = basic_features() + Features{"fp8", "fp8-cache", "window", "softcap", "sinks",
                                                           "transposed-v", "ragged", "paged", "shared-kv"}},
          .axes = decode_axes(pipeline_axes({})),
          .plan = plan,
          .suitability = suitability};
}

}  // namespace fmha
