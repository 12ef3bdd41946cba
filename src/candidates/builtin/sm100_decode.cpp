#include "candidates/builtin/sm100_decode.hpp"

#include <algorithm>

#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/decode_plan.hpp"
#include "candidates/builtin/panel_maps.hpp"
#include "candidates/builtin/sm100_prefill_choice.hpp"
#include "candidates/builtin/unit_line.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

using Config = abi::Sm100DecodeConfig;
using Params = abi::Sm100DecodeParams;

constexpr int kShortTile = abi::kUmmaKeys / 2;

bool takes_short_tiles(const Config& config) { return !config.widens() && !config.operands.v_transposed; }

/// As many stages as pay and fit. The first three matter more than a second buffer of Q and P.
int automatic_stages(Config config, const DeviceSpec& device, int64_t tiles, int64_t cta_tiles) {
  constexpr int kEnoughStages = 3;
  const auto fits = [&] { return config.shared_bytes() <= device.shared_bytes_per_block; };
  // This much in flight saturates the memory. With more, every other load waits longer.
  constexpr int64_t kBytesPerSm = 72 << 10;
  const int64_t wanted = ceil_div(kBytesPerSm * device.sm_count, ceil_div(tiles, cta_tiles) * config.loaded_bytes());
  // A stage is not in flight while a warpgroup widens it.
  const int64_t held = config.operands.is_packed() ? 2 : config.widens() ? 1 : 0;
  config.stages = static_cast<int>(
      std::min({int64_t{Config::kMaxStages}, cta_tiles, std::max<int64_t>(round_up(wanted, 2), 4) + held}));
  config.buffers = 2;
  while (config.stages > kEnoughStages && (!fits() || (config.operands.is_packed() && config.stages % 2 != 0)))
    --config.stages;
  config.buffers = 1;
  while (config.stages > 1 && !fits()) --config.stages;
  return config.stages;
}

/// Gives up what does not fit: the storer, the second buffers, a cluster that was not asked for, and then stages.
void fit_buffers(Config& config, LineCut& cut, const Tuning& requested, const DeviceSpec& device, int64_t tiles) {
  const auto fits = [&] { return config.shared_bytes() <= device.shared_bytes_per_block; };
  const auto choose_stages = [&] {
    config.cluster = cut.cluster;
    config.stages = tuned(requested, "stages", automatic_stages(config, device, tiles, cut.cta_tiles));
  };
  choose_stages();
  if (!fits() && !requested.contains("cluster")) {
    cut.cluster = 1;
    choose_stages();
  }
  while (config.stages > 1 && !fits()) --config.stages;
  config.buffers = 2;
  if (!fits()) config.buffers = 1;
  config.has_storer = wants_storer(cut);
  if (!fits()) config.has_storer = false;
}

/// The problem as K and V see it, if so many neighbouring KV heads count as one.
Problem with_joined_heads(Problem problem, int tile_heads) {
  problem.scale = problem.softmax_scale();
  problem.kv_heads /= tile_heads;
  problem.hd *= tile_heads;
  problem.hdv *= tile_heads;
  return problem;
}

/// An expression can name the sizes that joining would change.
bool can_join_heads(const Problem& problem) {
  return !problem.has_pair_rules() && problem.kv_heads % 2 == 0 &&
         2 * std::max(problem.hd, problem.hdv) <= Config::kSpanColumns && problem.strides == Strides::kDense &&
         problem.v_layout == VLayout::kRow && (!problem.shared_kv || problem.hd == problem.hdv);
}

/// A KV tile of one narrow head in 8 or 4 bits arrives sooner than the warps can hand it on.
bool should_join_heads(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  const Config alone{.operands = operands_of(problem),
                     .tile_m = Config::kGroupRows,
                     .tile_n = abi::kUmmaKeys,
                     .box_rows = key_box_rows(problem, abi::kUmmaKeys)};
  return can_join_heads(problem) && alone.widens() && !requested.contains("tile_m") &&
         packed_rows(problem) <= Config::kGroupRows &&
         UnitLine(problem, alone, first_mapped_key(problem)).tiles() > int64_t{2} * device.sm_count;
}

/// All but the cluster and the buffers.
Config choose_tiles(const Problem& problem, int tile_heads, const Tuning& requested, const DeviceSpec& device) {
  Config config{.operands = operands_of(problem),
                .tile_heads = tile_heads,
                .tile_n = abi::kUmmaKeys,
                .stages = 2,
                .buffers = 1,
                .cluster = 1};
  // Beside the widening warps, more softmax warps would have too few registers.
  const int most_rows = config.widens() ? 2 * Config::kGroupRows : kDecodeRows;
  config.tile_m = tuned(requested, "tile_m", std::min<int64_t>(packed_rows(problem), most_rows));
  config.box_rows = key_box_rows(problem, config.tile_n);
  // Short KV tiles let wide heads have several stages, and spread a small problem over more SMs.
  const UnitLine line(problem, config, first_mapped_key(problem));
  const bool is_small = 2 * line.tiles() <= device.sm_count && 2 * line.longest_unit() <= kPortableCluster;
  const bool wants_short = is_small || config.shared_bytes() > device.shared_bytes_per_block;
  config.tile_n = tuned(requested, "tile_n", wants_short && takes_short_tiles(config) ? kShortTile : abi::kUmmaKeys);
  config.box_rows = key_box_rows(problem, config.tile_n);
  return config;
}

LineCut choose_cut(const UnitLine& line, const Config& config, const Tuning& requested, int sms) {
  const LineCut quickest = quickest_cut(line, config, sms);
  if (!requested.contains("splits") && tuned(requested, "cluster", quickest.cluster) == quickest.cluster)
    return quickest;
  const int64_t automatic = ceil_div(line.longest_unit(), quickest.cta_tiles);
  const int splits = tuned(requested, "splits", round_up(automatic, tuned(requested, "cluster", 1)));
  const bool has_room = !config.operands.ragged && 2 * line.units() * splits <= sms;
  return cut_into_splits(line, splits, tuned(requested, "cluster", has_room ? largest_cluster(splits) : 1));
}

/// `layout` is that of the problem as it was given.
Argument argument_of(const Problem& problem, const DeviceLayout& layout, const Config& config, const UnitLine& line,
                     int cta_tiles) {
  const int64_t first_key = first_mapped_key(problem);
  Argument argument = Argument::of(Params{.run = line.runs().front(),
                                          .stretch = abi::Divisor::of(cta_tiles * config.cluster),
                                          .cta_tiles = cta_tiles,
                                          .tiles = static_cast<int>(line.tiles()),
                                          .kv_heads = abi::Divisor::of(static_cast<int>(problem.kv_heads)),
                                          .shape = shape_of(problem, first_key),
                                          .q = global_tensor(layout.q),
                                          .outputs = outputs_of(layout),
                                          .pages = pages_of(problem),
                                          .partials = {.rows = config.tile_m}});
  const int value_rows = config.operands.v_transposed ? config.v().rows : config.box_rows;
  argument.patches = {address_patch(offsetof(Params, q.address), "q"),
                      {offsetof(Params, k), narrowed_to(key_map(problem, config.box_rows), config.k().width_bytes)},
                      {offsetof(Params, v), narrowed_to(value_map(problem, value_rows), config.v().width_bytes)}};
  if (problem.nvfp4_cache) {
    const int64_t skipped_rows = first_key * problem.kv_heads;
    argument.patches.push_back(
        {offsetof(Params, k_block_scales), BufferRef{"k_block_scale", skipped_rows * config.k().scale_bytes}});
    argument.patches.push_back(
        {offsetof(Params, v_block_scales), BufferRef{"v_block_scale", skipped_rows * config.v().scale_bytes}});
  }
  patch_tables<Params>(argument, problem);
  patch_attention<Params>(argument, problem);
  return argument;
}

bool merges_clusters(const Config& config, const UnitLine& line, const LineCut& cut) {
  return config.operands.ragged || cut.cta_tiles * cut.cluster % line.longest_unit() != 0;
}

/// Of a ragged batch. A unit's Q is loaded behind all the stages in flight, so no unit is quicker than those.
std::vector<abi::Stretch> stretches_of(const Config& config, const UnitLine& line, const LineCut& cut, int sms) {
  if (cut.splits > 0 || cut.cta_tiles == 1) return line.equal_stretches(cut.cta_tiles);
  return line.balanced_stretches(sms, config.stages + 1);
}

void add_workspaces(Plan& plan, const Config& config, const UnitLine& line, const LineCut& cut,
                    const std::vector<abi::Stretch>& stretches) {
  Argument& argument = plan.launches.front().arguments.front();
  const int64_t ctas = plan.launches.front().shape.grid[0];
  if (config.operands.ragged) {
    add_workspace(plan, argument, offsetof(Params, runs), table_of("runs", line.runs()));
    add_workspace(plan, argument, offsetof(Params, stretches), table_of("stretches", stretches));
  }
  if (!merges_clusters(config, line, cut)) return;
  const int64_t log_sum_bytes = 2 * ctas / cut.cluster * config.tile_m * element_bytes(DType::kFp32);
  add_workspace(plan, argument, offsetof(Params, partials.values),
                {"partial_values", log_sum_bytes * config.o_columns()});
  add_workspace(plan, argument, offsetof(Params, partials.log_sums), {"partial_log_sums", log_sum_bytes});
  add_workspace(plan, argument, offsetof(Params, arrivals),
                {"arrivals", ctas * kCounterBytes, Workspace::Start::kZero});
}

OrUnsupported<Plan> plan(const Problem& given, const Tuning& requested, const DeviceSpec& device) {
  if (auto why = check_tma_limits(given)) return *why;
  const int tile_heads = tuned(requested, "tile_heads", should_join_heads(given, requested, device) ? 2 : 1);
  if (tile_heads == 2 && !can_join_heads(given))
    return unsupported(
        "tile_heads 2 needs an even number of KV heads, whose rows of at most {} columns lie side by side, "
        "and takes no expression, mask tensor or ALiBi",
        Config::kSpanColumns / 2);
  const Problem problem = with_joined_heads(given, tile_heads);
  Config config = choose_tiles(problem, tile_heads, requested, device);
  if (config.widens() && config.operands.v_transposed)
    return unsupported("sm100-decode widens an fp8 cache only if V is stored by rows");
  if (config.tile_n == kShortTile && !takes_short_tiles(config))
    return unsupported("with a transposed V, or a cache that it widens, sm100-decode needs tile_n {}", abi::kUmmaKeys);

  const int64_t first_key = first_mapped_key(problem);
  const PairTable lists = unit_lists(problem, config, first_key);
  const UnitLine unpadded(problem, config, first_key, lists);
  const int sms = std::min(tuned(requested, "sms", device.sm_count), device.sm_count);
  LineCut cut = choose_cut(unpadded, config, requested, sms);
  if (cut.splits % cut.cluster != 0) return unsupported("splits must be a multiple of cluster");
  if (problem.is_ragged() && cut.cluster > 1) return unsupported("a ragged batch needs cluster 1");
  fit_buffers(config, cut, requested, device, unpadded.tiles());

  const UnitLine line(problem, config, first_key, lists, problem.is_ragged() ? 1 : std::max(cut.splits, 1));
  constexpr int64_t kMaxTiles = INT32_MAX / 2;
  if (line.tiles() > kMaxTiles) return unsupported("sm100-decode takes at most {} KV tiles in all", kMaxTiles);

  Tuning tuning{{"tile_heads", tile_heads},
                {"tile_m", config.tile_m},
                {"tile_n", config.tile_n},
                {"stages", config.stages},
                {"cluster", cut.cluster}};
  Tuning compiled = tuning;
  compiled.insert({{"buffers", config.buffers},
                   {"box_rows", config.box_rows},
                   {"has_storer", config.has_storer},
                   {"one_tile", cut.cta_tiles == 1},
                   {"merges_clusters", merges_clusters(config, line, cut)}});
  const auto stretches = problem.is_ragged() ? stretches_of(config, line, cut, sms) : std::vector<abi::Stretch>{};
  const int64_t ctas = problem.is_ragged() ? std::ssize(stretches) : ceil_div(line.tiles(), cut.cta_tiles);
  tuning.insert({{"p_in_shared", 1},
                 cut.splits > 0 ? Tuning::value_type{"splits", cut.splits}
                                : Tuning::value_type{"sms", problem.is_ragged() ? sms : ctas}});
  Plan plan{.launches = {{.kernel = {"sm100/decode.cu", "sm100_decode", kernel_defines(problem, compiled)},
                          .shape = line_shape(ctas, config.threads(), cut.cluster, config.shared_bytes()),
                          .arguments = {argument_of(problem, layout_of(given), config, line,
                                                    static_cast<int>(cut.cta_tiles))}}},
            .tuning = std::move(tuning)};
  add_workspaces(plan, config, line, cut, stretches);
  lists.add_to(plan, plan.launches.front().arguments.front(), offsetof(Params, pairs), "tile_lists");
  return plan;
}

bool is_best(const Problem& problem) {
  const int64_t rows = packed_rows(problem);
  // The rival for a cache that is widened is sm100-latent, which has no padding.
  if (problem.fp8_cache || problem.nvfp4_cache) return rows <= kDecodeRows;
  return rows <= kDecodeRows ||
         prefill_padding(problem, sm100_prefill_pack(problem), abi::kUmmaRows) >= kTooMuchPadding;
}

int suitability(const Problem& problem, const DeviceSpec& /*device*/) {
  return decode_suitability(!has_small_boxes(problem) && is_best(problem));
}

}  // namespace

Family sm100_decode() {
  return {.name = "sm100-decode",
          .summary = "tcgen05 for few query rows: keys on the M side, split evenly over the chip, one launch",
          .archs = {100, 103},
          .ran_on_hardware = false,
          .support = {.takes = basic_features() + view_features() + pair_features() +
                               Features{"fp8", "fp8-cache", "nvfp4", "window", "softcap", "sinks", "transposed-v",
                                        "ragged", "paged", "shared-kv"}},
          .axes = decode_axes({{"tile_n", "keys in a KV tile", kShortTile, abi::kUmmaKeys, kShortTile},
                               {"tile_heads", "neighbouring KV heads in a KV tile", 1, 2},
                               {"stages", "buffers for K, and for V; fewer if they do not fit", 1, Config::kMaxStages},
                               {"p_in_shared", "has no effect: P is a B operand, and so always in shared memory", 0, 1},
                               {"sms", "the most SMs to use, unless splits or cluster is given", 1, 1024}}),
          .plan = plan,
          .suitability = suitability};
}

}  // namespace fmha
