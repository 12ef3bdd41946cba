#include "candidates/builtin/sm90_prefill.hpp"

#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/decode_plan.hpp"
#include "candidates/builtin/dense_kv.hpp"
#include "candidates/builtin/panel_maps.hpp"
#include "candidates/builtin/prefill_plan.hpp"
#include "candidates/builtin/sm90_prefill_choice.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

using Config = abi::Sm90PrefillConfig;
using Merge = abi::Sm90PrefillMerge;

constexpr int kMinStages = 2;  // a consumer holds one KV tile's V while it waits for the next

OrUnsupported<Plan> plan_attention(const Problem& problem, const Config& config, int splits, const Tuning& requested,
                                   const DeviceSpec& device) {
  const abi::PrefillLayout& layout = config.layout;
  if (layout.stages < kMinStages) return unsupported("sm90-prefill needs at least {} stages", kMinStages);
  if (layout.tile_n % tile_n_multiple(layout.operands) != 0)
    return unsupported("for this type and layout of V, tile_n must be a multiple of {}",
                       tile_n_multiple(layout.operands));
  if (layout.has_packer && (layout.cluster > 1 || layout.operands.v_transposed))
    return unsupported("a cluster and a transposed V need pack_v=1");
  if (layout.v().rows > TensorMapShape::kLargestBox)
    return unsupported("a block of V is too large for one TMA box: lower tile_n");
  if (config.registers_needed() > config.consumer_registers())
    return unsupported(
        "this tuning needs {} registers a thread and tile_m {} leaves {}: lower tile_n, tile_m or q_steps",
        config.registers_needed(), layout.subtiles * layout.subtile_rows, config.consumer_registers());

  OrUnsupported<Plan> result = plan_prefill(problem, requested, device, layout,
                                            {.path = "sm90/prefill.cu",
                                             .entry = "sm90_prefill",
                                             .threads = config.threads(),
                                             .shared_bytes = config.shared_bytes(),
                                             .splits = splits,
                                             .cluster_warps = config.cluster_warps(),
                                             .partial_bytes = config.partial_bytes(),
                                             .merges = !config.merges_apart,
                                             .tuning = {{"cluster", layout.cluster},
                                                        {"q_steps", config.q_steps},
                                                        {"late_steps", config.late_steps},
                                                        {"staged_panels", config.staged_panels},
                                                        {"poly_eighths", config.poly_eighths},
                                                        {"turns", config.turns},
                                                        {"run_blocks", config.run_blocks},
                                                        {"merge_launch", config.merges_apart}}});
  if (!result) return result;
  result->tuning["splits"] = splits;
  if (layout.packed_v) result->tuning["pack_v"] = !layout.has_packer;
  result->launches.back().arguments.push_back(
      map_argument(output_map(problem, Config::kWarpRows / config.staged_positions(), config.staged_positions())));
  return result;
}

/// The CTAs start early, on the SMs that attention leaves idle, and would crowd onto those few. So each asks for its
/// share of an SM's shared memory.
void merge_last(Plan& plan, const Config& config, int splits, const DeviceSpec& device) {
  constexpr int kReservedBytes = 1024;  // by the driver, for each CTA
  Launch* merge =
      add_merge_launch(plan, "sm90/prefill_merge.cu", "sm90_prefill_merge",
                       {.grid = {0, static_cast<uint32_t>(config.cluster_warps()),
                                 static_cast<uint32_t>(ceil_div(config.layout.operands.hdv, Merge::kColumns))},
                        .block = {static_cast<uint32_t>(Merge::threads(splits)), 1, 1},
                        .is_dependent = true});
  if (merge == nullptr) return;
  LaunchShape& shape = merge->shape;
  const int64_t ctas_per_sm = ceil_div(int64_t{shape.grid[0]} * shape.grid[1] * shape.grid[2], device.sm_count);
  const int64_t share = (device.shared_bytes_per_block + kReservedBytes) / ctas_per_sm / kReservedBytes - 1;
  shape.shared_bytes = std::max<int64_t>(share * kReservedBytes, Merge::shared_bytes(splits));
}

/// Boxes of so many keys keep up with the tensor cores.
constexpr int kFastBoxRows = 16;

/// TMA cannot widen an fp8 cache, and is slow on small boxes. The time that those lose grows as 1 / rows^2 of a box,
/// and is lost again for every tile that reads them.
bool wants_copy(const Problem& problem) {
  constexpr double kRowsToRepayCopy = 45;  // with boxes of one key
  const int box_rows = key_box_rows(problem, kFastBoxRows);
  if (problem.fp8_cache) return true;
  if (key_box_rows(with_dense_kv(problem), kFastBoxRows) <= box_rows) return false;
  return rows_per_key(problem) >= kRowsToRepayCopy * box_rows * box_rows;
}

OrUnsupported<Plan> plan(const Problem& given, const Tuning& requested, const DeviceSpec& device) {
  const Problem problem = tuned(requested, "pack", 1) > 1 ? given : with_heads_as_queries(given, Config::kSubtileRows);
  const bool copies = tuned(requested, "copy_kv", wants_copy(problem)) != 0;
  if (problem.fp8_cache && !copies) return unsupported("sm90-prefill needs copy_kv=1 for an fp8 cache");
  if (auto why = copies ? check_kv_copy(problem) : std::nullopt) return *why;
  const Problem attended = copies ? with_dense_kv(problem) : problem;
  const auto [config, splits] = choose_sm90_prefill(attended, requested, device);
  OrUnsupported<Plan> result = plan_attention(attended, config, splits, requested, device);
  if (!result) return result;
  result->tuning["copy_kv"] = copies;
  if (problem.fp8_cache) {  // The copy is exact, so the cache's scales still apply.
    Launch& attention = result->launches.back();
    attention.kernel.defines["FMHA_KV_ELEMENT"] = kernel_defines(problem, {}).at("FMHA_KV_ELEMENT");
    attention.arguments.front().patches.push_back(address_patch(offsetof(abi::PrefillParams, shape.scales), "scales"));
  }
  if (config.merges_apart) merge_last(*result, config, splits, device);
  if (copies) copy_kv_first(*result, problem);
  return result;
}

/// Above 32 rows, or 16 of wide heads, mma.sync cannot keep up with the memory. wgmma can, where there are keys enough
/// to pay for its start.
/// A ragged batch stays with the decode kernel, which gives a long sequence more splits.
bool outruns_decode(const Problem& problem, const DeviceSpec& device) {
  constexpr int64_t kMinKeys = 256;
  const int64_t max_mma_sync_rows = problem.hd + problem.hdv > 256 ? 16 : 32;
  const int64_t rows = packed_rows(problem), keys = problem.sequence(0).seen_keys().size();
  if (rows <= max_mma_sync_rows || rows > kDecodeRows || problem.dtype == DType::kFp8 || problem.is_ragged())
    return false;
  return key_box_rows(problem, kFastBoxRows) == kFastBoxRows && keys >= kMinKeys &&
         !is_too_small_for_wgmma(problem, device);
}

int suitability(const Problem& problem, const DeviceSpec& device) {
  // With fewer rows than these, a kernel that gathers is done before the copy has paid.
  constexpr double kMinRowsToWiden = 160, kMinRowsToUnpage = 288;
  if (problem.fp8_cache || (has_small_boxes(problem) && wants_copy(problem)))
    return rows_per_key(problem) >= (problem.fp8_cache ? kMinRowsToWiden : kMinRowsToUnpage) &&
                   !has_small_boxes(with_dense_kv(problem))
               ? 1
               : -2;
  return outruns_decode(problem, device) ? decode_suitability(true) + 1 : prefill_suitability(problem, device);
}

}  // namespace

Family sm90_prefill() {
  return {.name = "sm90-prefill",
          .summary = "TMA and wgmma; persistent and warp-specialised",
          .archs = {90},
          .ran_on_hardware = true,
          .support = {.takes = basic_features() + view_features() + pair_features() +
                               Features{"fp8", "fp8-cache", "window", "softcap", "sinks", "transposed-v", "ragged",
                                        "paged", "shared-kv"}},
          .axes = prefill_axes(
              {{"tile_m", "query rows in a CTA, 64 to a warpgroup", 64, 256, Config::kSubtileRows},
               {"tile_n", "keys in a KV tile", 32, 256, abi::Operands::kStepDepth},
               {"splits", "splits of the keys of each tile in the last wave", 1, Merge::kMaxSplits},
               {"merge_launch", "1 merges the splits in a second launch, and 0 in the kernel", 0, 1},
               {"cluster", "CTAs that share K and V by multicast", 1, 2},
               {"q_steps", "steps of 32 bytes of Q that stay in registers", 0, 16},
               {"late_steps", "steps of 16 keys (fp8: 32) of P V that run under the softmax", 0, 15},
               {"staged_panels", "panels of 64 columns of O that leave by TMA", 0, 4},
               {"poly_eighths", "eighths of the exponentials computed by polynomial", 0, 8},
               {"copy_kv", "1 first copies K and V out of their pages, and widens an fp8 cache", 0, 1},
               {"pack_v", "in fp8, 1 packs V in a first launch, and 0 in the kernel", 0, 1},
               {"turns", "1 has the consumers issue their MMAs in rotation", 0, 1},
               {"run_blocks", "in fp8, KV tiles after which O leaves the 13-bit accumulator; 0 for never", 0, 1024}}),
          .plan = plan,
          .suitability = suitability};
}

}  // namespace fmha
