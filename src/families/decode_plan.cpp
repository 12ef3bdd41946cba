#include "families/decode_plan.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/math.hpp"
#include "families/attention_arguments.hpp"

namespace fmha {
namespace {

using Params = abi::DecodeParams;

constexpr int kMaxGridSide = 65535;
constexpr int kMaxTileM = 64;
constexpr int kPortableCluster = 8;

/// The query rows of one KV head.
int64_t packed_rows(const Problem& problem) { return problem.sq * problem.group(); }

/// A cluster merges a microsecond sooner than global memory does. But its blocks must find room in one GPC, which
/// leaves SMs idle or doubled up once the grid nears the size of the chip.
int cluster_for(int splits, int64_t units, const DeviceSpec& device) {
  if (splits <= 2) return splits;
  if (2 * units * splits > device.sm_count) return 1;
  return splits <= kPortableCluster ? splits : std::gcd(splits, kPortableCluster);
}

int splits_for(int64_t units, int64_t steps, const DeviceSpec& device) {
  // Half the SMs can draw the whole bandwidth, while an SM with two blocks would take twice as long as the rest.
  const int64_t most = std::clamp<int64_t>(device.sm_count / units, 1, steps);
  // Up to two steps each, one cluster is quicker than more blocks with a merge through global memory.
  if (most <= kPortableCluster || steps <= 2 * kPortableCluster)
    return static_cast<int>(std::min<int64_t>(most, kPortableCluster));
  return static_cast<int>(ceil_div(steps, ceil_div(steps, most)));
}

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
  Argument& argument = launch.arguments.front();
  add_workspace(plan, argument, offsetof(Params, partial_values), {"partial_values", pieces * abi::kPieceValueBytes});
  add_workspace(plan, argument, offsetof(Params, partial_log_sums),
                {"partial_log_sums", pieces * int64_t{sizeof(float)}});
  add_workspace(plan, argument, offsetof(Params, arrivals),
                {"arrivals", blocks * kCounterBytes, Workspace::Start::kZero});
}

}  // namespace

std::vector<TuningAxis> decode_axes(std::vector<TuningAxis> own) {
  own.insert(own.end(), {{"tile_m", "packed query rows in a block", 1, kMaxTileM},
                         {"splits", "blocks that share out a sequence's keys", 1, 1024},
                         {"cluster", "splits that merge through distributed shared memory", 1, 16}});
  return own;
}

int decode_suitability(const Problem& problem, const DeviceSpec& /*device*/) {
  return packed_rows(problem) <= kMaxTileM ? 2 : 0;
}

int decode_tile_m(const Problem& problem, const Tuning& requested) {
  const auto rows = static_cast<unsigned>(std::min<int64_t>(packed_rows(problem), kMaxTileM));
  return tuned(requested, "tile_m", std::bit_ceil(rows));
}

KeySplit choose_split(const Problem& problem, int tile_m, int64_t steps, const Tuning& requested,
                      const DeviceSpec& device) {
  const int64_t units = problem.batch * problem.kv_heads * ceil_div(packed_rows(problem), tile_m);
  const int splits =
      tuned(requested, "splits", round_up(splits_for(units, steps, device), tuned(requested, "cluster", 1)));
  return {splits, tuned(requested, "cluster", cluster_for(splits, units, device))};
}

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
