#include "families/sm90_decode.hpp"

#include <algorithm>
#include <numeric>

#include "abi/sm90_decode.hpp"
#include "core/math.hpp"
#include "families/attention_arguments.hpp"
#include "families/decode_plan.hpp"

namespace fmha {
namespace {

using Config = abi::Sm90DecodeConfig;

constexpr int kMaxThreads = 256;  // so that each may have 255 registers
constexpr int kMaxWarpKeys = 64;

struct Choice {
  Config config;
  int splits;
};

Choice choose(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  Config config{.operands = operands_of(problem)};
  config.tile_m = decode_tile_m(problem, requested);
  const int64_t keys = problem.visible_keys(problem.sq - 1);

  // Smaller blocks spread a tiny problem over more SMs, and even out a grid that is a little larger than the chip.
  const int64_t units = problem.batch * problem.kv_heads;
  const bool small_blocks =
      (keys <= 256 && units <= device.sm_count / 16) || (units > device.sm_count && 4 * units < 7 * device.sm_count);
  const int warps_left = kMaxThreads / abi::kWarpThreads / config.row_warps();
  const int most_key_warps = std::min(small_blocks ? 2 : 4, warps_left);
  config.tile_n = tuned(requested, "tile_n", Config::kMmaSide * tuned(requested, "key_warps", most_key_warps));
  config.key_warps = tuned(requested, "key_warps", std::gcd(config.tile_n / Config::kMmaSide, std::min(4, warps_left)));

  const int64_t steps = ceil_div(keys, config.tile_n);
  const auto [splits, cluster] = choose_split(problem, config.tile_m, steps, requested, device);
  config.cluster = cluster;

  const auto fits = [&] { return config.shared_bytes() <= device.shared_bytes_per_block; };
  config.stages = steps > splits ? 3 : 2;
  if (!fits()) config.stages = 2;
  if (!fits()) config.cluster = tuned(requested, "cluster", 1);
  config.stages = tuned(requested, "stages", config.stages);
  return {config, splits};
}

OrUnsupported<Plan> plan(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  const auto [config, splits] = choose(problem, requested, device);
  if (config.threads() > kMaxThreads)
    return unsupported("this tuning needs {} threads and the limit is {}: lower tile_m or key_warps", config.threads(),
                       kMaxThreads);
  if (config.tile_n % (config.key_warps * Config::kMmaSide) != 0 || config.warp_keys() > kMaxWarpKeys)
    return unsupported("tile_n must give each of the {} key_warps 16, 32, 48 or 64 keys", config.key_warps);
  return plan_decode(problem, config.merge(),
                     {.path = "sm90/decode.cu",
                      .entry = "sm90_decode",
                      .splits = splits,
                      .key_multiple = Config::kMmaSide,
                      .tuning = {{"tile_m", config.tile_m},
                                 {"tile_n", config.tile_n},
                                 {"stages", config.stages},
                                 {"key_warps", config.key_warps},
                                 {"cluster", config.cluster}}});
}

}  // namespace

Family sm90_decode() {
  return {.name = "sm90-decode",
          .summary = "for few query rows: packed heads, keys split over the chip, one launch",
          .archs = {90},
          .ran_on_hardware = true,
          .axes = decode_axes({{"tile_n", "keys in a stage", 16, 256, Config::kMmaSide},
                               {"stages", "buffers for K and V", 2, 16},
                               {"key_warps", "warps that share out a stage's keys", 1, 8}}),
          .plan = plan,
          .suitability = decode_suitability};
}

}  // namespace fmha
