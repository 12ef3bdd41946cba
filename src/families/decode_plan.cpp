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
constexpr int kPortableCluster = 8;

/// A transposed V is read from a multiple of 8 keys.
int64_t key_span(const Problem& problem, int64_t batch) {
  const int64_t alignment = problem.v_layout == VLayout::kTransposed ? 8 : 1;
  const KeyRange seen = problem.sequence(batch).seen_keys();
  return std::max<int64_t>(seen.end - seen.begin / alignment * alignment, 1);
}

/// Each sequence is cut into splits of one length, short enough that the blocks even out over the SMs.
int ragged_splits(const Problem& problem, int tile_m, const DeviceSpec& device) {
  constexpr int64_t kBlocksPerSm = 8, kLeastKeys = 256, kMostSplits = 256;
  int64_t total_keys = 0;
  for (int64_t batch = 0; batch < problem.batch; ++batch)
    total_keys +=
        key_span(problem, batch) * problem.kv_heads * ceil_div(problem.q_lens[batch] * problem.group(), tile_m);
  const int64_t keys_per_split = std::max(total_keys / (kBlocksPerSm * device.sm_count), kLeastKeys);
  return static_cast<int>(std::min(ceil_div(longest_key_span(problem), keys_per_split), kMostSplits));
}

Workspace sequence_table(const Problem& problem) {
  std::vector<abi::Sequence> table;
  for (int64_t batch = 0; batch < problem.batch; ++batch) {
    const Sequence sequence = problem.sequence(batch);
    table.push_back({static_cast<int>(sequence.sq), static_cast<int>(sequence.seen_keys().end),
                     static_cast<int>(sequence.diagonal)});
  }
  const auto bytes = std::as_bytes(std::span(table));
  return {"sequences", std::ssize(bytes), Workspace::Start::kContents, {bytes.begin(), bytes.end()}};
}

/// A cluster merges a microsecond sooner than global memory does. But its blocks must find room in one GPC, which
/// leaves SMs idle or doubled up once the grid nears the size of the chip.
int cluster_for(int splits, int64_t units, const DeviceSpec& device) {
  if (device.arch < kFirstArchWithClusters) return 1;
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

Argument argument_of(const Problem& problem, const DecodeKernel& kernel, int64_t row_tiles) {
  const DeviceLayout layout = layout_of(problem);
  const int page_size = std::max(static_cast<int>(problem.page_size), 1);
  Argument argument =
      Argument::of(Params{.k = global_tensor(layout.k),
                          .v = global_tensor(layout.v),
                          .q = global_tensor(layout.q),
                          .splits = abi::Divisor::of(kernel.splits),
                          .row_tiles = static_cast<int>(row_tiles),
                          .keys_per_split = static_cast<int>(
                              round_up(ceil_div(longest_key_span(problem), kernel.splits), kernel.key_multiple)),
                          .shape = shape_of(problem, kernel.first_key),
                          .outputs = outputs_of(layout),
                          .pages_per_sequence = static_cast<int>(problem.is_paged() ? pages_per_sequence(problem) : 0),
                          .page_size = abi::Divisor::of(page_size)});
  argument.patches = {address_patch(offsetof(Params, q.address), "q"), address_patch(offsetof(Params, k.address), "k"),
                      address_patch(offsetof(Params, v.address), "v")};
  if (problem.is_paged()) argument.patches.push_back(address_patch(offsetof(Params, page_table), "page_table"));
  patch_attention<Params>(argument, problem);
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

std::vector<TuningAxis> decode_axes(std::vector<TuningAxis> own, int most_tile_m) {
  own.insert(own.end(), {{"tile_m", "packed query rows in a block", 1, most_tile_m},
                         {"splits", "blocks that share out a sequence's keys", 1, 1024},
                         {"cluster", "splits that merge through distributed shared memory", 1, 16}});
  return own;
}

int decode_suitability(const Problem& problem, const DeviceSpec& /*device*/) {
  return packed_rows(problem) <= kDecodeRows ? 2 : -2;
}

int64_t longest_key_span(const Problem& problem) {
  int64_t longest = key_span(problem, 0);
  for (int64_t batch = 0; batch < std::ssize(problem.kv_lens); ++batch)
    longest = std::max(longest, key_span(problem, batch));
  return longest;
}

int decode_tile_m(const Problem& problem, const Tuning& requested) {
  const auto rows = static_cast<unsigned>(std::min<int64_t>(packed_rows(problem), kDecodeRows));
  return tuned(requested, "tile_m", std::bit_ceil(rows));
}

KeySplit choose_split(const Problem& problem, int tile_m, int64_t steps, const Tuning& requested,
                      const DeviceSpec& device) {
  if (problem.is_ragged())
    return {tuned(requested, "splits", ragged_splits(problem, tile_m, device)), tuned(requested, "cluster", 1)};
  const int64_t units = problem.batch * problem.kv_heads * ceil_div(packed_rows(problem), tile_m);
  const int splits =
      tuned(requested, "splits", round_up(splits_for(units, steps, device), tuned(requested, "cluster", 1)));
  return {splits, tuned(requested, "cluster", cluster_for(splits, units, device))};
}

OrUnsupported<Plan> plan_decode(const Problem& problem, const abi::MergeLayout& merge, const DecodeKernel& kernel) {
  if (problem.batch > kMaxGridSide || problem.kv_heads > kMaxGridSide)
    return unsupported("decode kernels take a batch and KV heads of at most {}", kMaxGridSide);
  if (kernel.splits % merge.cluster != 0) return unsupported("splits must be a multiple of cluster");
  if (problem.is_ragged() && merge.cluster > 1) return unsupported("a ragged batch needs cluster 1");
  const int64_t row_tiles = ceil_div(packed_rows(problem), merge.tile_m);
  const int64_t grid_x = row_tiles * kernel.splits;
  if (grid_x > INT32_MAX) return unsupported("{} blocks for each KV head are too many: lower splits", grid_x);

  Tuning compiled = kernel.tuning;
  compiled.insert(kernel.switches.begin(), kernel.switches.end());
  Launch launch{.kernel = {kernel.path, kernel.entry, kernel_defines(problem, compiled)},
                .shape = line_shape(grid_x, merge.threads, merge.cluster, merge.shared_bytes()),
                .arguments = {argument_of(problem, kernel, row_tiles)}};
  launch.shape.grid[1] = problem.kv_heads;
  launch.shape.grid[2] = problem.batch;
  Plan plan{.launches = {std::move(launch)}, .tuning = kernel.tuning};
  plan.tuning["splits"] = kernel.splits;
  if (problem.is_ragged())
    add_workspace(plan, plan.launches[0].arguments[0], offsetof(Params, sequences), sequence_table(problem));
  if (kernel.splits > merge.cluster) add_workspaces(plan, merge);
  return plan;
}

}  // namespace fmha
