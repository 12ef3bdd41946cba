#include "candidates/builtin/sm100_latent.hpp"

#include "abi/sm100_latent.hpp"
#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/decode_plan.hpp"
#include "candidates/builtin/panel_maps.hpp"
#include "candidates/builtin/work_list_plan.hpp"

namespace fmha {
namespace {

using Config = abi::Sm100LatentConfig;
using Params = abi::Sm100LatentParams;

abi::RowSource source_of(const TensorLayout& layout) { return {.row_bytes = global_tensor(layout).head_bytes}; }

Argument argument_of(const Problem& problem) {
  const DeviceLayout layout = layout_of(problem);
  Argument argument = Argument::of(Params{.q = source_of(layout.q),
                                          .k = source_of(layout.k),
                                          .v = source_of(layout.v),
                                          .outputs = outputs_of(layout),
                                          .shape = shape_of(problem),
                                          .pages = pages_of(problem),
                                          .topk = topk_of(problem),
                                          .kv_heads = static_cast<int>(problem.kv_heads),
                                          .packed = packed_caches_of(problem)});
  const auto patch_source = [&](size_t offset_bytes, const char* buffer, const TensorLayout& rows, int64_t columns) {
    argument.patches.push_back(address_patch(offset_bytes + offsetof(abi::RowSource, address), buffer));
    size_t map_offset_bytes = offset_bytes + offsetof(abi::RowSource, maps);
    for (const int box_rows : {1, Config::kSide / abi::kWarpgroupWarps})
      for (const int panel_bytes : {abi::Panels::kRowBytes, abi::Panels::kRowBytes / Config::kHalves}) {
        argument.patches.push_back(
            {map_offset_bytes, narrowed_to(gather_map(buffer, rows, columns, box_rows), panel_bytes)});
        map_offset_bytes += sizeof(abi::TensorMap);
      }
  };
  patch_source(offsetof(Params, q), "q", layout.q, problem.hd);
  if (!problem.has_block_scales()) patch_source(offsetof(Params, k), "k", layout.k, problem.hd);
  if (!problem.shared_kv && !problem.nvfp4_cache) patch_source(offsetof(Params, v), "v", layout.v, problem.hdv);
  patch_tables<Params>(argument, problem);
  patch_attention<Params>(argument, problem);
  return argument;
}

OrUnsupported<Plan> plan(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  if (stored_keys(problem) * problem.kv_heads > INT32_MAX)
    return unsupported("TMA gathers from at most {} rows of K, over all its heads", INT32_MAX);
  Config config{
      .operands = operands_of(problem), .stages = tuned(requested, "stages", Config::kMaxStages), .cluster = 2};
  const bool can_pair = config.can_pair() && config.looks_ahead() && tuned(requested, "sms", 2) >= 2;
  config.cluster = tuned(requested, "cluster", can_pair && packed_rows(problem) > Config::kSide ? 2 : 1);
  if (config.cluster == 2 && !can_pair)
    return unsupported("a pair of sm100-latent needs shared KV with hdv 512, three stages and two SMs");
  while (config.stages > 1 && config.shared_bytes() > device.shared_bytes_per_block) --config.stages;
  return plan_latent(problem, requested, device,
                     {.path = "sm100/latent.cu",
                      .entry = "sm100_latent",
                      .side = Config::kSide,
                      .cluster = config.cluster,
                      .threads = config.threads(),
                      .shared_bytes = config.shared_bytes(),
                      .tuning = {{"stages", config.stages}, {"cluster", config.cluster}},
                      .argument = argument_of(problem),
                      .work_offset_bytes = offsetof(Params, work)});
}

}  // namespace

Family sm100_latent() {
  return {.name = "sm100-latent",
          .summary = "tcgen05 on gathered keys: MLA, head dim 512, top-k and quantised caches, decode and prefill",
          .archs = {100, 103},
          .ran_on_hardware = false,
          .support = {.max_hd = 576,
                      .max_hdv = 512,
                      .takes = basic_features() + packed_features() + pair_features() +
                               Features{"fp8", "fp8-cache", "nvfp4", "window", "band", "chunk", "softcap", "sinks",
                                        "ragged", "paged", "shared-kv", "topk"}},
          .axes = latent_axes({{"stages", "buffers for 64 keys; fewer if they do not fit", 1, Config::kMaxStages},
                               {"cluster", "CTAs that share their MMAs and their keys", 1, 2}}),
          .plan = plan,
          .suitability = [](const Problem&, const DeviceSpec&) { return 0; }};
}

}  // namespace fmha
