#include "candidates/builtin/decode_plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/pair_tables.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

using abi::DecodeParams;

/// From the first key that a query of the sequence sees to the last; under top-k, a query's slots.
int64_t key_span(const Problem& problem, const abi::Operands& operands, const Sequence& sequence) {
  if (problem.has_topk()) return problem.all_topk() + std::min(problem.window.value_or(0), sequence.sk);
  const KeyRange seen = sequence.seen_keys();
  return std::max<int64_t>(seen.end - operands.aligned_key(static_cast<int>(seen.begin)), 1);
}

/// Each sequence is divided into splits of one length, short enough that the CTAs even out over the SMs.
int ragged_splits(const DecodeWork& work, int tile_m, const DeviceSpec& device) {
  constexpr int64_t kCtasPerSm = 8, kMinKeys = 256, kMaxSplits = 256;
  const int64_t keys_per_split = std::max(work.keys_in_all(tile_m) / (kCtasPerSm * device.sm_count), kMinKeys);
  return static_cast<int>(std::min(ceil_div(work.longest_span(), keys_per_split), kMaxSplits));
}

/// One CTA reads every split's result. With long rows that soon takes longer than the keys of a split do.
int64_t splits_worth_merging(const DecodeWork& work, int tile_m) {
  constexpr int64_t kLongRowColumns = 256;
  const Problem& problem = work.problem();
  if (problem.hdv <= kLongRowColumns) return INT32_MAX;
  const int64_t key_bytes = work.longest_span() * problem.hd * element_bytes(problem.kv_dtype());
  const int64_t result_bytes = tile_m * problem.hdv / abi::kPieceColumns * abi::kPieceBytes;
  return std::max<int64_t>(std::lround(std::sqrt(key_bytes / result_bytes)), 1);
}

/// A cluster merges a microsecond sooner than global memory does. But its CTAs must find room in one GPC, which
/// leaves SMs idle or doubled up once the grid nears the size of the chip.
int cluster_for(int splits, int64_t units, const DeviceSpec& device) {
  if (!device.architecture().has_clusters) return 1;
  if (splits <= 2) return splits;
  if (2 * units * splits > device.sm_count) return 1;
  return largest_cluster(splits);
}

int splits_for(int64_t units, int64_t steps, const DeviceSpec& device) {
  // Half the SMs can draw the whole bandwidth, while an SM with two CTAs would take twice as long as the rest.
  const int64_t max_splits = std::clamp<int64_t>(device.sm_count / units, 1, steps);
  // Up to two steps each, one cluster is quicker than more CTAs with a merge through global memory.
  if (max_splits <= kPortableCluster || steps <= 2 * kPortableCluster)
    return static_cast<int>(std::min<int64_t>(max_splits, kPortableCluster));
  return static_cast<int>(ceil_div(steps, ceil_div(steps, max_splits)));
}

Argument argument_of(const DecodeWork& work, const DecodeKernel& kernel, int tile_m) {
  const Problem& problem = work.problem();
  const DeviceLayout layout = layout_of(problem);
  Argument argument = Argument::of(DecodeParams{
      .k = global_tensor(layout.k),
      .v = global_tensor(layout.v),
      .q = global_tensor(layout.q),
      .splits = abi::Divisor::of(kernel.splits),
      .row_tiles = static_cast<int>(work.row_tiles(tile_m, problem.sq)),
      .keys_per_split = static_cast<int>(round_up(ceil_div(work.longest_span(), kernel.splits), kernel.key_multiple)),
      .shape = shape_of(problem),
      .outputs = outputs_of(layout),
      .pages = pages_of(problem),
      .topk = topk_of(problem),
      .row_tiles_per_query = abi::Divisor::of(static_cast<int>(work.row_tiles(tile_m, 1))),
      .packed = packed_caches_of(problem)});
  argument.patches = {address_patch(offsetof(DecodeParams, q.address), "q"),
                      address_patch(offsetof(DecodeParams, k.address), "k"),
                      address_patch(offsetof(DecodeParams, v.address), "v")};
  patch_tables<DecodeParams>(argument, problem);
  patch_attention<DecodeParams>(argument, problem);
  return argument;
}

/// For the merge through global memory.
void add_workspaces(Plan& plan, const abi::MergeLayout& merge) {
  Launch& launch = plan.launches.front();
  const int64_t ctas = int64_t{launch.shape.grid[0]} * launch.shape.grid[1] * launch.shape.grid[2];
  const int64_t pieces = ctas * merge.pieces_per_cta();
  Argument& argument = launch.arguments.front();
  add_workspace(plan, argument, offsetof(DecodeParams, partial_values),
                {"partial_values", pieces * abi::kPieceValueBytes});
  add_workspace(plan, argument, offsetof(DecodeParams, partial_log_sums),
                {"partial_log_sums", pieces * int64_t{sizeof(float)}});
  add_workspace(plan, argument, offsetof(DecodeParams, arrivals),
                {"arrivals", ctas * kCounterBytes, Workspace::Start::kZero});
}

}  // namespace

std::vector<TuningAxis> decode_axes(std::vector<TuningAxis> own, int max_tile_m) {
  own.insert(own.end(), {{"tile_m", "packed query rows in a CTA", 1, max_tile_m},
                         {"splits", "CTAs among which a sequence's keys are split", 1, 1024},
                         {"cluster", "splits that merge through distributed shared memory", 1, 16}});
  return own;
}

int largest_cluster(int splits) { return splits <= kPortableCluster ? splits : std::gcd(splits, kPortableCluster); }

int widest_pack(const Problem& problem, int subtile_rows) {
  int pack = subtile_rows;
  while (problem.group() % pack != 0) --pack;
  return pack;
}

Problem with_heads_as_queries(Problem problem, int subtile_rows) {
  const bool are_heads_alike = !problem.sinks && !problem.has_pair_rules() && !problem.has_topk();
  const bool are_rows_dense = problem.sq == 1 && problem.kv_heads == 1 && problem.strides == Strides::kDense;
  if (!are_heads_alike || !are_rows_dense || problem.is_ragged() ||
      problem.sequence(0).keys_of(0) != KeyRange{0, problem.sk} || problem.has_band() || problem.chunk > 0 ||
      problem.heads <= subtile_rows || 2 * widest_pack(problem, subtile_rows) > subtile_rows)
    return problem;
  std::swap(problem.heads, problem.sq);
  problem.mask = Mask::kNone;
  problem.window.reset();
  return problem;
}

double prefill_padding(const Problem& problem, int pack, int subtile_rows) {
  const int64_t subtiles = problem.group() / pack * ceil_div(problem.sq, subtile_rows / pack);
  return static_cast<double>(subtiles * subtile_rows) /
         static_cast<double>(round_up(problem.sq * problem.group(), kDecodeRows));
}

bool is_too_small_for_wgmma(const Problem& problem, const DeviceSpec& device) {
  constexpr double kMinProducts = 1.5e8;
  const auto rows = static_cast<double>(problem.batch * problem.heads * problem.sq);
  const auto row_products = static_cast<double>(problem.sequence(0).seen_keys().size() * (problem.hd + problem.hdv));
  return !problem.is_ragged() && problem.batch * problem.kv_heads <= device.sm_count / 2 &&
         packed_rows(problem) <= int64_t{2} * kDecodeRows && rows * row_products < kMinProducts;
}

DecodeWork::DecodeWork(const Problem& problem) : problem_(problem) {
  const abi::Operands operands = operands_of(problem);
  for (int64_t batch = 0; batch < problem.distinct_sequences(); ++batch)
    spans_.push_back(key_span(problem, operands, problem.sequence(batch)));
  longest_span_ = std::ranges::max(spans_);
}

int64_t DecodeWork::row_tiles(int tile_m, int64_t queries) const {
  return problem_.has_topk() ? queries * ceil_div(problem_.group(), tile_m)
                             : ceil_div(queries * problem_.group(), tile_m);
}

int64_t DecodeWork::units(int tile_m) const {
  return problem_.batch * problem_.kv_heads * row_tiles(tile_m, problem_.sq);
}

int64_t DecodeWork::splits_in_all(int tile_m, int64_t keys_per_split) const {
  int64_t splits = 0;
  for (int64_t batch = 0; batch < std::ssize(spans_); ++batch)
    splits += ceil_div(spans_[batch], keys_per_split) * row_tiles(tile_m, problem_.sequence(batch).sq);
  return splits * problem_.kv_heads * (problem_.batch / std::ssize(spans_));
}

int decode_tile_m(const Problem& problem, const Tuning& requested) {
  const auto rows = static_cast<unsigned>(std::min<int64_t>(packed_rows(problem), kDecodeRows));
  return tuned(requested, "tile_m", std::bit_ceil(rows));
}

KeySplit choose_split(const DecodeWork& work, int tile_m, int tile_n, const Tuning& requested,
                      const DeviceSpec& device) {
  if (work.problem().is_ragged())
    return {tuned(requested, "splits", ragged_splits(work, tile_m, device)), tuned(requested, "cluster", 1)};
  const int64_t units = work.units(tile_m);
  const int64_t automatic = std::min<int64_t>(splits_for(units, ceil_div(work.longest_span(), tile_n), device),
                                              splits_worth_merging(work, tile_m));
  const int splits = tuned(requested, "splits", round_up(automatic, tuned(requested, "cluster", 1)));
  return {splits, tuned(requested, "cluster", cluster_for(splits, units, device))};
}

OrUnsupported<Plan> plan_decode(const DecodeWork& work, const abi::MergeLayout& merge, const DecodeKernel& kernel) {
  const Problem& problem = work.problem();
  if (kernel.splits % merge.cluster != 0) return unsupported("splits must be a multiple of cluster");
  if (problem.is_ragged() && merge.cluster > 1) return unsupported("a ragged batch needs cluster 1");
  const int64_t grid_x = work.row_tiles(merge.tile_m, problem.sq) * kernel.splits;
  if (grid_x > INT32_MAX) return unsupported("{} blocks for each KV head are too many: lower splits", grid_x);

  Tuning compiled = kernel.tuning;
  compiled.insert(kernel.switches.begin(), kernel.switches.end());
  Launch launch{.kernel = {kernel.path, kernel.entry, kernel_defines(problem, compiled)},
                .shape = line_shape(grid_x, merge.threads, merge.cluster, merge.shared_bytes()),
                .arguments = {argument_of(work, kernel, merge.tile_m)}};
  launch.shape.grid[1] = problem.kv_heads;
  launch.shape.grid[2] = problem.batch;
  Plan plan{.launches = {std::move(launch)}, .tuning = kernel.tuning};
  plan.tuning["splits"] = kernel.splits;
  if (problem.is_ragged()) plan.workspaces.push_back(sequence_table(problem));
  const auto queries = [&](int64_t tile) { return queries_of_rows(problem, tile, merge.tile_m); };
  add_cell_skips(plan, plan.launches.front().arguments.front(), offsetof(DecodeParams, pairs), problem,
                 {"key_skips", problem.group(), work.row_tiles(merge.tile_m, problem.sq), false, queries});
  if (kernel.splits > merge.cluster) add_workspaces(plan, merge);
  return plan;
}

}  // namespace fmha
