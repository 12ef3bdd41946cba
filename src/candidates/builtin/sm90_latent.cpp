#include "candidates/builtin/sm90_latent.hpp"

#include "abi/latent.hpp"
#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/decode_plan.hpp"
#include "candidates/builtin/panel_maps.hpp"
#include "candidates/builtin/work_list_plan.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

using Config = abi::LatentConfig;
using Params = abi::LatentParams;

/// Such a cache becomes 16-bit in shared memory.
bool is_widened(const Problem& problem) { return problem.fp8_cache || problem.packed_cache; }

/// Two CTAs share their keys if they have the same ones, and the second is seldom empty. With a V of its own there is
/// twice as much to load, and sharing always pays.
int cluster_for(const Problem& problem) {
  const int64_t tiles = ceil_div(problem.sq * problem.group(), Config::kSide);
  return !problem.has_topk() && !is_widened(problem) && (tiles % 2 == 0 || tiles > (problem.shared_kv ? 32 : 1)) ? 2
                                                                                                                 : 1;
}

Argument argument_of(const Problem& problem) {
  const DeviceLayout layout = layout_of(problem);
  Argument argument = Argument::of(Params{.q = global_tensor(layout.q),
                                          .k = global_tensor(layout.k),
                                          .outputs = outputs_of(layout),
                                          .shape = shape_of(problem),
                                          .pages = pages_of(problem),
                                          .topk = topk_of(problem),
                                          .heads = static_cast<int>(problem.heads),
                                          .packed = packed_caches_of(problem),
                                          .v = global_tensor(layout.v)});
  argument.patches = {address_patch(offsetof(Params, q.address), "q"), address_patch(offsetof(Params, k.address), "k")};
  if (!problem.packed_cache)
    argument.patches.push_back(
        {offsetof(Params, k_map), stored_rows_map(problem, "k", layout.k, problem.hd, Config::kWarpRows)});
  if (!problem.shared_kv) {
    argument.patches.push_back(address_patch(offsetof(Params, v.address), "v"));
    argument.patches.push_back(
        {offsetof(Params, v_map), stored_rows_map(problem, "v", layout.v, problem.hdv, Config::kWarpRows)});
  }
  patch_tables<Params>(argument, problem, problem.packed_cache ? "indices_in_kvcache" : "indices");
  patch_attention<Params>(argument, problem);
  return argument;
}

OrUnsupported<Plan> plan(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  if (!problem.shared_kv && (problem.hd != problem.hdv || problem.fp8_cache))
    return unsupported("sm90-latent needs shared KV, except at head dim 512 in 16 bits");
  const int cluster = tuned(requested, "cluster", cluster_for(problem));
  const bool read_once = problem.sq * problem.group() <= Config::kSide;  // under multicast the hint costs 2%
  const Config config{.operands = operands_of(problem),
                      .stages = tuned(requested, "stages", 3),
                      .cluster = cluster,
                      .streams = tuned(requested, "streams", read_once) != 0,
                      .has_pair_rules = problem.has_pair_rules()};
  if (is_widened(problem) && config.stages < 3)
    return unsupported("sm90-latent needs at least 3 stages for an fp8 or a packed cache");
  return plan_latent(problem, requested, device,
                     {.path = "sm90/latent.cu",
                      .entry = "sm90_latent",
                      .side = Config::kSide,
                      .cluster = config.cluster,
                      .threads = Config::kThreads,
                      .shared_bytes = config.shared_bytes(),
                      .tuning = {{"stages", config.stages}, {"cluster", config.cluster}, {"streams", config.streams}},
                      .argument = argument_of(problem),
                      .work_offset_bytes = offsetof(Params, work)});
}

/// Widening an fp8 cache in shared memory, or loading V behind K, does not pay for rows that one warp of mma.sync can
/// hold.
int suitability(const Problem& problem, const DeviceSpec& /*device*/) {
  return (is_widened(problem) || !problem.shared_kv) && packed_rows(problem) <= Config::kWarpRows ? 0 : 3;
}

}  // namespace

Family sm90_latent() {
  return {
      .name = "sm90-latent",
      .summary = "wgmma, for wide heads: MLA and head dim 512, decode and prefill",
      .archs = {90},
      .ran_on_hardware = true,
      .support = {.only_head_dims = {{576, 512}, {512, 512}, {320, 256}},
                  .takes = basic_features() + packed_features() + view_features() + pair_features() +
                           Features{"fp8-cache", "window", "softcap", "sinks", "ragged", "paged", "shared-kv", "topk"}},
      .axes = latent_axes({{"stages", "buffers for 64 keys", 2, 5},
                           {"cluster", "CTAs that share keys by multicast", 1, 2},
                           {"streams", "1 has the L2 evict keys first, for when they are read once", 0, 1}}),
      .plan = plan,
      .suitability = suitability};
}

}  // namespace fmha
