#include "candidates/builtin/sm100_6warp.hpp"

#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/panel_maps.hpp"
#include "candidates/builtin/sm100_pipeline.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

using Params = abi::SixWarpParams;

OrUnsupported<Plan> plan(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  if (auto why = check_tma_limits(problem)) return *why;
  const abi::PipelineLayout layout = choose_pipeline(problem, requested, device);
  const int64_t tiles_per_head = ceil_div(problem.sq, abi::kUmmaRows);
  Argument argument = Argument::of(Params{.outputs = outputs_of(layout_of(problem)),
                                          .shape = shape_of(problem, first_mapped_key(problem)),
                                          .tiles_per_head = abi::Divisor::of(static_cast<int>(tiles_per_head)),
                                          .heads = abi::Divisor::of(static_cast<int>(problem.heads))});
  argument.patches = {{offsetof(Params, q), query_map(problem, 1, abi::kUmmaRows)},
                      {offsetof(Params, k), key_map(problem, layout.k().rows)},
                      {offsetof(Params, v), value_map(problem, layout.v().rows)}};
  patch_attention<Params>(argument, problem);

  Launch launch{.kernel = {"sm100/six_warp.cu", "sm100_6warp", kernel_defines(problem, tuning_of(layout))},
                .shape = line_shape(problem.batch * problem.heads * tiles_per_head, abi::PipelineLayout::kThreads, 1,
                                    layout.shared_bytes()),
                .arguments = {std::move(argument)}};
  return Plan{.launches = {std::move(launch)}, .tuning = tuning_of(layout)};
}

}  // namespace

Family sm100_6warp() {
  return {.name = "sm100-6warp",
          .summary = "the plainest tcgen05 kernel: six warps, one step at a time",
          .archs = {100, 103},
          .ran_on_hardware = false,
          .support = {.takes = basic_features() +
                               Features{"fp8", "window", "softcap", "sinks", "transposed-v", "shared-kv"}},
          .axes = pipeline_axes({}),
          .plan = plan,
          .suitability = [](const Problem&, const DeviceSpec&) { return 0; }};
}

}  // namespace fmha
