#include "families/mma_sync.hpp"

#include <algorithm>
#include <numeric>

#include "abi/sm80.hpp"
#include "core/math.hpp"
#include "families/attention_arguments.hpp"
#include "families/decode_plan.hpp"

namespace fmha {
namespace {

using Config = abi::MmaSyncConfig;

constexpr int kMaxWarps = 8;  // so that each thread may have 255 registers
constexpr int kMaxWarpKeys = 64;
constexpr int kPrefillRows = 128;

/// Few rows: the warps share out the keys.
void shape_for_decode(Config& config, const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  // Smaller blocks spread a tiny problem over more SMs, and even out a grid that is a little larger than the chip.
  const int64_t units = problem.batch * problem.kv_heads;
  const bool tiny = longest_key_span(problem) <= 256 && units <= device.sm_count / 16;
  const bool uneven = units > device.sm_count && 4 * units < 7 * int64_t{device.sm_count};
  const int most_key_warps = std::clamp(kMaxWarps / config.row_warps(), 1, 4);
  const int key_warps = tuned(requested, "key_warps", std::min(tiny || uneven ? 2 : 4, most_key_warps));
  config.tile_n = tuned(requested, "tile_n", Config::kMmaSide * key_warps);
  config.key_warps = tuned(requested, "key_warps", std::gcd(config.tile_n / Config::kMmaSide, most_key_warps));
}

/// Many rows: each warp takes every key, in steps as long as its registers allow.
void shape_for_prefill(Config& config, const Tuning& requested) {
  const int keys = config.warp_row_tiles() == 1 ? 64 : 32;
  config.key_warps = tuned(requested, "key_warps", 1);
  config.tile_n = tuned(requested, "tile_n", keys * config.key_warps);
}

struct Choice {
  Config config;
  int splits;
};

Choice choose(const Problem& problem, const Tuning& requested, const DeviceSpec& device, int tile_m) {
  Config config{.operands = operands_of(problem), .tile_m = tile_m};
  if (packed_rows(problem) > kDecodeRows && tile_m >= kDecodeRows)
    shape_for_prefill(config, requested);
  else
    shape_for_decode(config, problem, requested, device);

  const int64_t steps = ceil_div(longest_key_span(problem), config.tile_n);
  const auto [splits, cluster] = choose_split(problem, tile_m, steps, requested, device);
  config.cluster = cluster;
  config.direct = splits == 1 && config.key_warps == 1;

  const auto fits = [&] { return config.shared_bytes() <= device.shared_bytes_per_block; };
  config.stages = steps > splits ? 3 : 2;
  if (!fits()) config.stages = 2;
  if (!fits()) config.cluster = tuned(requested, "cluster", 1);
  config.stages = tuned(requested, "stages", config.stages);
  if (fits()) return {config, splits};

  // Consumer cards have less than half the shared memory.
  if (tile_m > Config::kMmaSide && !requested.contains("tile_m")) return choose(problem, requested, device, tile_m / 2);
  if (requested.contains("key_warps") || config.key_warps == 1) return {config, splits};
  Tuning narrower = requested;
  narrower["key_warps"] = config.key_warps / 2;
  return choose(problem, narrower, device, tile_m);
}

OrUnsupported<Plan> plan_rows(const Problem& problem, const Tuning& requested, const DeviceSpec& device, int tile_m) {
  const auto [config, splits] = choose(problem, requested, device, tile_m);
  if (config.threads() > kMaxWarps * abi::kWarpThreads)
    return unsupported("this tuning needs {} threads and the limit is {}: lower tile_m or key_warps", config.threads(),
                       kMaxWarps * abi::kWarpThreads);
  if (config.tile_n % (config.key_warps * Config::kMmaSide) != 0 || config.warp_keys() > kMaxWarpKeys)
    return unsupported("tile_n must give each of the {} key_warps 16, 32, 48 or 64 keys", config.key_warps);
  if (config.cluster > 1 && device.arch < kFirstArchWithClusters) return unsupported("{} has no clusters", device.id);
  return plan_decode(problem, config.merge(),
                     {.path = "sm80/attention.cu",
                      .entry = "attention",
                      .splits = splits,
                      .key_multiple = Config::kMmaSide,
                      .switches = {{"direct", config.direct}},
                      .tuning = {{"tile_m", config.tile_m},
                                 {"tile_n", config.tile_n},
                                 {"stages", config.stages},
                                 {"key_warps", config.key_warps},
                                 {"cluster", config.cluster}}});
}

OrUnsupported<Plan> plan_few_rows(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  return plan_rows(problem, requested, device, decode_tile_m(problem, requested));
}

OrUnsupported<Plan> plan_any_rows(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  if (packed_rows(problem) <= kDecodeRows) return plan_few_rows(problem, requested, device);
  return plan_rows(problem, requested, device, tuned(requested, "tile_m", kPrefillRows));
}

std::vector<TuningAxis> axes(int most_tile_m) {
  return decode_axes({{"tile_n", "keys in a stage", 16, 256, Config::kMmaSide},
                      {"stages", "buffers for K and V", 2, 16},
                      {"key_warps", "warps that share out a stage's keys", 1, kMaxWarps}},
                     most_tile_m);
}

}  // namespace

Family sm80_attention() {
  return {.name = "sm80-attention",
          .summary = "cp.async and mma.sync: runs on any card from the A100 on, and takes every feature",
          .archs = {80, 86, 87, 89, 90, 100, 103, 120, 121},
          .ran_on_hardware = true,
          .support = {.lacks = {Feature::kFp8, Feature::kFp8Cache, Feature::kLists}},
          .axes = axes(kPrefillRows),
          .plan = plan_any_rows,
          .suitability = [](const Problem&, const DeviceSpec&) { return -1; }};
}

Family sm90_decode() {
  return {.name = "sm90-decode",
          .summary = "for few query rows: packed heads, keys split over the chip, one launch",
          .archs = {90},
          .ran_on_hardware = true,
          .support = {.lacks = {Feature::kFp8, Feature::kFp8Cache, Feature::kLists}},
          .axes = axes(kDecodeRows),
          .plan = plan_few_rows,
          .suitability = decode_suitability};
}

}  // namespace fmha
