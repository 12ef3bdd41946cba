#include "candidates/builtin/sm100_6warp.hpp"

#include "abi/sm100_mxfp8.hpp"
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

/// Its parameters begin with the plain kernel's, and its grid is the same.
OrUnsupported<Plan> plan_mxfp8(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  using abi::Mxfp8Params;
  static_assert(offsetof(Mxfp8Params, attention) == 0);
  OrUnsupported<Plan> result = plan(problem, requested, device);
  if (!result) return result;
  const auto tiles = [&](std::string_view name) -> abi::GlobalTensor {
    const TensorSpec tensor = forward_pass().tensor(name).spec(problem);
    return {
        .batch_bytes = tensor.stride_of('b'), .head_bytes = tensor.stride_of('h'), .row_bytes = tensor.stride_of('s')};
  };
  Launch& launch = result->launches.front();
  Argument argument = Argument::of(Mxfp8Params{.q_scales = tiles("q_block_scale"),
                                               .k_scales = tiles("k_block_scale"),
                                               .v_scales = tiles("v_block_scale"),
                                               .key_tiles = static_cast<int>(ceil_div(problem.sk, abi::kUmmaKeys))});
  std::ranges::copy(launch.arguments.front().bytes, argument.bytes.begin());
  argument.patches = launch.arguments.front().patches;
  argument.patches.insert(argument.patches.end(), {address_patch(offsetof(Mxfp8Params, q_scales), "q_block_scale"),
                                                   address_patch(offsetof(Mxfp8Params, k_scales), "k_block_scale"),
                                                   address_patch(offsetof(Mxfp8Params, v_scales), "v_block_scale")});
  launch.arguments = {std::move(argument)};
  launch.kernel.path = "sm100/mxfp8.cu";
  launch.kernel.entry = "sm100_mxfp8";
  launch.shape.shared_bytes = abi::Mxfp8Layout{choose_pipeline(problem, requested, device)}.shared_bytes();
  result->tuning.erase("p_in_shared");
  return result;
}

}  // namespace

Family sm100_6warp() {
  return {.name = "sm100-6warp",
          .summary = "the plainest tcgen05 kernel: six warps, one step at a time",
          .archs = {100, 103},
          .ran_on_hardware = false,
          .support = {.takes = basic_features() + view_features() +
                               Features{"fp8", "window", "softcap", "sinks", "transposed-v", "shared-kv"}},
          .axes = pipeline_axes({}),
          .plan = plan,
          .suitability = [](const Problem&, const DeviceSpec&) { return 0; }};
}

Family sm100_mxfp8() {
  Family family = sm100_6warp();
  family.name = "sm100-mxfp8";
  family.summary = "MXFP8 on block-scaled tcgen05 MMAs, in the pipeline of sm100-6warp";
  family.support = {.takes = basic_features() + Features{"mxfp8", "band", "chunk", "window", "softcap", "sinks"} -
                             Features{"bf16", "fp16"},
                    .needs = {"mxfp8"}};
  std::erase_if(family.axes, [](const TuningAxis& axis) { return axis.name == "p_in_shared"; });
  family.plan = plan_mxfp8;
  return family;
}

}  // namespace fmha
