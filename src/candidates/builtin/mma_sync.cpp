#include "candidates/builtin/mma_sync.hpp"

#include <algorithm>
#include <numeric>

#include "abi/sm80.hpp"
#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/decode_plan.hpp"
#include "candidates/builtin/short_launch.hpp"
#include "candidates/builtin/streaming.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

using Config = abi::MmaSyncConfig;

constexpr int kMaxWarps = 8;  // so that each thread may have 255 registers
constexpr int kMaxWarpKeys = 64;
constexpr int kMaxWarpColumns = 256;  // of O
constexpr int kPrefillRows = 128;
constexpr int kMinStreamingSteps = 8;

bool is_wide(const Problem& problem) { return std::max(problem.hd, problem.hdv) > kMaxWarpColumns; }

/// Four leave each warp room to keep its part of Q in registers. Widening fp8 gains more from warps along the keys.
int column_warps_for(const Problem& problem, int tile_m) {
  if (!is_wide(problem)) return 1;
  return tile_m <= 2 * Config::kMmaSide && !problem.has_scales() ? 4 : 2;
}

/// Few rows: the warps share out the keys.
void shape_for_decode(Config& config, const DecodeWork& work, const Tuning& requested, const DeviceSpec& device) {
  // Smaller CTAs spread a tiny problem over more SMs.
  const int64_t units = work.units(kDecodeRows);
  const bool tiny = work.longest_span() <= 256 && units <= device.sm_count / 16;
  const int max_key_warps = std::clamp(kMaxWarps / (config.row_warps() * config.column_warps), 1, 4);
  // Where the rows already occupy several warps, the results of a few keys cost more to merge than to compute.
  const bool merging_dominates = config.row_warps() > 1 && work.longest_span() < 256 && units >= device.sm_count;
  const int usual = merging_dominates ? 1 : std::min(tiny ? 2 : 4, max_key_warps);
  const int steps = tuned(requested, "tile_n", 0) / Config::kMmaSide;
  config.key_warps = tuned(requested, "key_warps", steps > 0 ? std::gcd(steps, max_key_warps) : usual);
  // Twice the keys keep as many bytes in flight in fp8, and halve the barriers of a warp that has every key.
  const bool doubled = !tiny && (config.operands.has_scales() || (config.column_warps > 1 && config.key_warps == 1));
  // Between head dims 64 and 128, the two CTAs that fit an SM keep too few bytes in flight.
  const int columns = config.operands.hd + config.operands.hdv;
  const bool starves =
      config.row_warps() == 2 && columns > 128 && columns < 256 && units > 2 * int64_t{device.sm_count};
  config.tile_n = tuned(requested, "tile_n",
                        Config::kMmaSide * config.key_warps * (doubled || merging_dominates || starves ? 2 : 1));
}

/// Many rows: each warp takes every key, in steps as long as its registers allow.
void shape_for_prefill(Config& config, const Tuning& requested) {
  const int keys = config.warp_row_tiles() == 1 && config.column_warps == 1 ? 64 : 32;
  config.key_warps = tuned(requested, "key_warps", 1);
  config.tile_n = tuned(requested, "tile_n", keys * config.key_warps);
}

int stages_for(Config config, bool has_several_steps, const DeviceSpec& device) {
  config.stages = 3;
  return has_several_steps && config.shared_bytes() <= device.shared_bytes_per_block ? 3 : 2;
}

struct Choice {
  Config config;
  int splits;
};

Choice choose(const DecodeWork& work, const Tuning& requested, const DeviceSpec& device, int tile_m) {
  const Problem& problem = work.problem();
  Config config{.operands = operands_of(problem),
                .tile_m = tile_m,
                .column_warps = tuned(requested, "column_warps", column_warps_for(problem, tile_m))};
  if (packed_rows(problem) > kDecodeRows && tile_m >= kDecodeRows)
    shape_for_prefill(config, requested);
  else
    shape_for_decode(config, work, requested, device);

  const bool has_few_rows = config.row_warps() <= 2 && config.column_warps == 1 && !problem.is_ragged();
  const bool one_warp_has_rows = has_few_rows && config.row_warps() == 1;
  KeySplit split = choose_split(work, tile_m, config.tile_n, requested, device);
  const bool left_open =
      !requested.contains("stages") && !requested.contains("tile_n") && !requested.contains("key_warps");
  if (has_few_rows && !requested.contains("splits") && !requested.contains("cluster")) {
    split = split_for_short_streams(work, work.units(tile_m), split, device);
    if (one_warp_has_rows && left_open && wants_two_ctas_per_sm(work, work.units(tile_m), split.splits, device)) {
      config.tile_n = Config::kMmaSide * config.key_warps;
      split = choose_split(work, tile_m, config.tile_n, {{"splits", 2 * split.splits}}, device);
    }
  }
  const auto [splits, cluster] = split;
  config.cluster = cluster;
  config.direct = splits == 1 && config.key_warps == 1;

  const auto fits = [&] { return config.shared_bytes() <= device.shared_bytes_per_block; };
  config.stages = 2;
  if (!fits()) config.cluster = tuned(requested, "cluster", 1);
  config.stages =
      tuned(requested, "stages", stages_for(config, ceil_div(work.longest_span(), config.tile_n) > splits, device));
  const bool streams = one_warp_has_rows && work.longest_span() >= int64_t{kMinStreamingSteps} * splits * config.tile_n;
  if (streams && left_open && fits()) pace_loads(config, work.units(tile_m) * splits, device);
  config.direct = splits == 1 && config.key_warps == 1;  // again, as pacing may have left one warp
  if (fits()) return {config, splits};

  // Consumer cards have less than half the shared memory.
  if (tile_m > Config::kMmaSide && !requested.contains("tile_m")) return choose(work, requested, device, tile_m / 2);
  Tuning narrower = requested;
  const bool narrowed = (config.key_warps > 1 && narrower.emplace("key_warps", config.key_warps / 2).second) ||
                        narrower.emplace("tile_n", config.key_warps * Config::kMmaSide).second;
  return narrowed ? choose(work, narrower, device, tile_m) : Choice{config, splits};
}

/// The usual choice, unless the launch is short and another should be quicker by more than the estimate's error.
Choice choose_quickest(const DecodeWork& work, const Tuning& requested, const DeviceSpec& device, int tile_m) {
  constexpr double kWorthChanging = 0.93;
  Choice best = choose(work, requested, device, tile_m);
  if (!requested.empty() || is_wide(work.problem()) || tile_m > kDecodeRows || !is_short_launch(work, tile_m, device))
    return best;
  // The estimate is too rough to undo `split_for_short_streams`.
  const bool may_merge_globally = best.splits > best.config.cluster;
  double best_us = kWorthChanging * short_launch_us(work, best.config, best.splits, device);
  for (const Tuning& tuning : short_launch_tunings(work, tile_m, device)) {
    const Choice other = choose(work, tuning, device, static_cast<int>(tuning.at("tile_m")));
    if (other.splits > other.config.cluster && !may_merge_globally) continue;
    if (const double us = short_launch_us(work, other.config, other.splits, device); us < best_us) {
      best = other;
      best_us = us;
    }
  }
  return best;
}

OrUnsupported<Plan> plan_rows(const Problem& problem, const Tuning& requested, const DeviceSpec& device, int tile_m) {
  const DecodeWork work(problem);
  const auto [config, splits] = choose_quickest(work, requested, device, tile_m);
  if (config.o_columns() > config.column_warps * kMaxWarpColumns)
    return unsupported("a warp holds at most {} columns of O: raise column_warps", kMaxWarpColumns);
  if (config.threads() > kMaxWarps * abi::kWarpThreads)
    return unsupported("this tuning needs {} threads and the limit is {}: lower tile_m, key_warps or column_warps",
                       config.threads(), kMaxWarps * abi::kWarpThreads);
  if (config.tile_n % (config.key_warps * Config::kMmaSide) != 0 || config.warp_keys() > kMaxWarpKeys)
    return unsupported("tile_n must give each of the {} key_warps 16, 32, 48 or 64 keys", config.key_warps);
  if (problem.has_block_scales() && config.q_columns() != problem.hd)
    return unsupported("column_warps must divide a packed key's {} columns into steps of 16", problem.hd);
  if (problem.has_block_scales() && config.tile_n > config.threads())
    return unsupported("with block scales, tile_n can be at most the {} threads", config.threads());
  if (config.cluster > 1 && !device.architecture().has_clusters) return unsupported("{} has no clusters", device.id);
  return plan_decode(work, config.merge(),
                     {.path = "sm80/attention.cu",
                      .entry = "attention",
                      .splits = splits,
                      .key_multiple = Config::kMmaSide,
                      .switches = {{"direct", config.direct}},
                      .tuning = {{"tile_m", config.tile_m},
                                 {"tile_n", config.tile_n},
                                 {"stages", config.stages},
                                 {"key_warps", config.key_warps},
                                 {"column_warps", config.column_warps},
                                 {"cluster", config.cluster}}});
}

OrUnsupported<Plan> plan_few_rows(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  return plan_rows(problem, requested, device, decode_tile_m(problem, requested));
}

OrUnsupported<Plan> plan_any_rows(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  if (packed_rows(problem) <= kDecodeRows) return plan_few_rows(problem, requested, device);
  return plan_rows(problem, requested, device,
                   tuned(requested, "tile_m", is_wide(problem) ? kDecodeRows : kPrefillRows));
}

int few_rows_suitability(const Problem& problem, const DeviceSpec& device) {
  constexpr int kWgmmaRows = 64;
  const Problem rival = with_heads_as_queries(problem, kWgmmaRows);
  return decode_suitability(packed_rows(problem) <= kDecodeRows || is_too_small_for_wgmma(problem, device) ||
                            prefill_padding(rival, widest_pack(rival, kWgmmaRows), kWgmmaRows) >= kTooMuchPadding);
}

Support everything() {
  return {.max_hd = 576,
          .max_hdv = 512,
          .takes = basic_features() + packed_features() + view_features() + pair_features() +
                   Features{"fp8", "fp8-cache", "nvfp4", "window", "softcap", "sinks", "transposed-v", "ragged",
                            "paged", "shared-kv", "topk"}};
}

std::vector<TuningAxis> axes(int max_tile_m) {
  return decode_axes({{"tile_n", "keys in a stage", 16, 256, Config::kMmaSide},
                      {"stages", "buffers for K and V", 2, 16},
                      {"key_warps", "warps that share out a stage's keys", 1, kMaxWarps},
                      {"column_warps", "warps that share out the columns of a row", 1, 4}},
                     max_tile_m);
}

}  // namespace

Family sm80_attention() {
  return {.name = "sm80-attention",
          .summary = "cp.async and mma.sync: runs on any card from the A100 on, and takes every feature but MXFP8",
          .archs = {80, 86, 87, 89, 90, 100, 103, 110, 120, 121},
          .ran_on_hardware = true,
          .support = everything(),
          .axes = axes(kPrefillRows),
          .plan = plan_any_rows,
          .suitability = [](const Problem&, const DeviceSpec&) { return -1; }};
}

Family sm90_decode() {
  return {.name = "sm90-decode",
          .summary = "for few query rows: packed heads, keys split over the chip, one launch",
          .archs = {90},
          .ran_on_hardware = true,
          .support = everything(),
          .axes = axes(kDecodeRows),
          .plan = plan_few_rows,
          .suitability = few_rows_suitability};
}

}  // namespace fmha
