#include "families/decode_plan.hpp"

#include "core/math.hpp"
#include "families/attention_arguments.hpp"

namespace fmha {
namespace {

using Params = abi::DecodeParams;

constexpr int kMaxGridSide = 65535;

Argument argument_of(const Problem& problem, const DecodeKernel& kernel) {
  const DeviceLayout layout = layout_of(problem);
  const abi::AttentionShape shape = shape_of(problem);
  Argument argument =
      Argument::of(Params{.k = global_tensor(layout.k),
                          .v = global_tensor(layout.v),
                          .q = global_tensor(layout.q),
                          .splits = abi::Divisor::of(kernel.splits),
                          .keys_per_split = round_up(ceil_div(shape.keys, kernel.splits), kernel.key_multiple),
                          .shape = shape,
                          .outputs = outputs_of(layout)});
  argument.patches = {address_patch(offsetof(Params, q.address), "q"), address_patch(offsetof(Params, k.address), "k"),
                      address_patch(offsetof(Params, v.address), "v")};
  patch_outputs(argument, offsetof(Params, outputs));
  return argument;
}

/// For the merge through global memory.
void add_workspaces(Plan& plan, const abi::MergeLayout& merge) {
  Launch& launch = plan.launches.front();
  const int64_t blocks = int64_t{launch.shape.grid[0]} * launch.shape.grid[1] * launch.shape.grid[2];
  const int64_t pieces = blocks * merge.pieces_per_block();
  const auto add = [&](size_t offset_bytes, Workspace workspace) {
    launch.arguments.front().patches.push_back(address_patch(offset_bytes, workspace.name));
    plan.workspaces.push_back(std::move(workspace));
  };
  add(offsetof(Params, partial_values), {"partial_values", pieces * abi::kPieceValueBytes});
  add(offsetof(Params, partial_log_sums), {"partial_log_sums", pieces * int64_t{sizeof(float)}});
  add(offsetof(Params, arrivals), {"arrivals", blocks * int64_t{sizeof(abi::u32)}, Workspace::Start::kZero});
}

}  // namespace

OrUnsupported<Plan> plan_decode(const Problem& problem, const abi::MergeLayout& merge, const DecodeKernel& kernel) {
  if (problem.batch > kMaxGridSide || problem.kv_heads > kMaxGridSide)
    return unsupported("decode kernels take a batch and KV heads of at most {}", kMaxGridSide);
  if (kernel.splits % merge.cluster != 0) return unsupported("splits must be a multiple of cluster");
  const int64_t grid_x = ceil_div(packed_rows(problem), merge.tile_m) * kernel.splits;
  if (grid_x > INT32_MAX) return unsupported("{} blocks for each KV head are too many: lower splits", grid_x);

  Launch launch{.kernel = {kernel.path, kernel.entry, kernel_defines(problem, kernel.tuning)},
                .shape = line_shape(grid_x, merge.threads, merge.cluster, merge.shared_bytes()),
                .arguments = {argument_of(problem, kernel)}};
  launch.shape.grid[1] = problem.kv_heads;
  launch.shape.grid[2] = problem.batch;
  Plan plan{.launches = {std::move(launch)}, .tuning = kernel.tuning};
  plan.tuning["splits"] = kernel.splits;
  if (kernel.splits > merge.cluster) add_workspaces(plan, merge);
  return plan;
}

}  // namespace fmha
