#include "candidates/builtin/sm90_prefill.hpp"

#include "candidates/builtin/panel_maps.hpp"
#include "candidates/builtin/prefill_plan.hpp"
#include "candidates/builtin/sm90_prefill_choice.hpp"

namespace fmha {
namespace {

using Config = abi::Sm90PrefillConfig;

constexpr int kMinStages = 2;  // a consumer holds one KV tile's V while it waits for the next

OrUnsupported<Plan> plan(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  const auto [config, splits] = choose_sm90_prefill(problem, requested, device);
  const abi::PrefillLayout& layout = config.layout;
  if (layout.stages < kMinStages) return unsupported("sm90-prefill needs at least {} stages", kMinStages);
  if (layout.tile_n % tile_n_multiple(layout.operands) != 0)
    return unsupported("for this type and layout of V, tile_n must be a multiple of {}",
                       tile_n_multiple(layout.operands));
  if (layout.v().rows > TensorMapShape::kLargestBox)
    return unsupported("a block of V is too large for one TMA box: lower tile_n");
  if (registers_needed(config) > config.consumer_registers())
    return unsupported(
        "this tuning needs {} registers a thread and tile_m {} leaves {}: lower tile_n, tile_m or q_steps",
        registers_needed(config), layout.subtiles * layout.subtile_rows, config.consumer_registers());

  OrUnsupported<Plan> result = plan_prefill(problem, requested, device, layout,
                                            {.path = "sm90/prefill.cu",
                                             .entry = "sm90_prefill",
                                             .threads = config.threads(),
                                             .shared_bytes = config.shared_bytes(),
                                             .splits = splits,
                                             .cluster_warps = config.cluster_warps(),
                                             .partial_bytes = config.partial_bytes(),
                                             .tuning = {{"cluster", layout.cluster},
                                                        {"q_steps", config.q_steps},
                                                        {"late_steps", config.late_steps},
                                                        {"staged_panels", config.staged_panels},
                                                        {"poly_eighths", config.poly_eighths},
                                                        {"turns", config.turns},
                                                        {"run_blocks", config.run_blocks}}});
  if (!result) return result;
  result->tuning["splits"] = splits;
  result->launches.back().arguments.push_back(
      map_argument(output_map(problem, Config::kWarpRows / config.staged_positions(), config.staged_positions())));
  return result;
}

}  // namespace

Family sm90_prefill() {
  return {.name = "sm90-prefill",
          .summary = "TMA and wgmma; persistent and warp-specialised",
          .archs = {90},
          .ran_on_hardware = true,
          .support = {.takes = basic_features() + Features{"fp8", "window", "softcap", "sinks", "transposed-v",
                                                           "ragged", "paged", "shared-kv"}},
          .axes = prefill_axes(
              {{"tile_m", "query rows in a CTA, 64 to a warpgroup", 64, 256, Config::kSubtileRows},
               {"tile_n", "keys in a KV tile", 32, 256, abi::Operands::kStepDepth},
               {"splits", "splits of the keys of each tile in the last wave", 1, kMaxPrefillSplits},
               {"cluster", "CTAs that share K and V by multicast", 1, 2},
               {"q_steps", "steps of 32 bytes of Q that stay in registers", 0, 16},
               {"late_steps", "steps of 16 keys (fp8: 32) of P V that run under the softmax", 0, 15},
               {"staged_panels", "panels of 64 columns of O that leave by TMA", 0, 4},
               {"poly_eighths", "eighths of the exponentials computed by polynomial", 0, 8},
               {"turns", "1 has the consumers issue their MMAs in rotation", 0, 1},
               {"run_blocks", "in fp8, KV tiles after which O leaves the 13-bit accumulator; 0 for never", 0, 1024}}),
          .plan = plan,
          .suitability = prefill_suitability};
}

}  // namespace fmha
