#include "families/sm90_decode.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "abi/sm90_decode.hpp"
#include "core/math.hpp"
#include "families/attention_arguments.hpp"

namespace fmha {
namespace {

using Config = abi::Sm90DecodeConfig;
using Params = abi::Sm90DecodeParams;

constexpr int kMaxTileM = 64;
constexpr int kMaxThreads = 256;  // so that each may have 255 registers
constexpr int kMaxWarpKeys = 64;
constexpr int kMaxGridSide = 65535;

int64_t packed_rows(const Problem& problem) { return problem.sq * problem.group(); }

struct Choice {
  Config config;
  int splits;
};

Choice choose(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  Config config{.element = element_of(problem.dtype),
                .hd = static_cast<int>(problem.hd),
                .hdv = static_cast<int>(problem.hdv),
                .v_transposed = problem.v_layout == VLayout::kTransposed};
  config.tile_m =
      tuned(requested, "tile_m",
            static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min<int64_t>(packed_rows(problem), kMaxTileM))));
  const int most_key_warps = std::min(4, kMaxThreads / abi::kWarpThreads / config.row_warps());
  config.tile_n = tuned(requested, "tile_n", Config::kMmaSide * tuned(requested, "key_warps", most_key_warps));
  config.key_warps = tuned(requested, "key_warps", std::gcd(config.tile_n / Config::kMmaSide, most_key_warps));

  const int64_t units = problem.batch * problem.kv_heads * ceil_div(packed_rows(problem), config.tile_m);
  const int64_t steps = ceil_div(problem.visible_keys(problem.sq - 1), config.tile_n);
  const int64_t wanted = std::clamp<int64_t>(device.sm_count / units, 1, steps);
  const int cluster = tuned(requested, "cluster", 0);
  const int splits = tuned(requested, "splits",
                           cluster       ? round_up(wanted, cluster)
                           : wanted <= 8 ? wanted
                                         : wanted / 8 * 8);
  config.cluster = cluster ? cluster : splits <= 8 ? splits : std::gcd(splits, 8);

  config.stages = static_cast<int>(std::clamp<int64_t>(ceil_div(steps, splits) + 1, 2, 3));
  while (config.stages > 2 && config.shared_bytes() > device.shared_bytes_per_block) --config.stages;
  config.stages = tuned(requested, "stages", config.stages);
  if (config.shared_bytes() > device.shared_bytes_per_block && config.row_warps() > 1 &&
      !requested.contains("tile_m")) {
    Tuning fewer_rows = requested;
    fewer_rows["tile_m"] = config.tile_m / 2;
    return choose(problem, fewer_rows, device);
  }
  return {config, splits};
}

std::optional<Unsupported> check_choice(const Choice& choice, const Problem& problem) {
  const Config& config = choice.config;
  if (problem.batch > kMaxGridSide || problem.kv_heads > kMaxGridSide)
    return unsupported("sm90-decode takes a batch and KV heads of at most {}", kMaxGridSide);
  if (config.threads() > kMaxThreads)
    return unsupported("this tuning needs {} threads and the limit is {}: lower tile_m or key_warps", config.threads(),
                       kMaxThreads);
  if (config.tile_n % (config.key_warps * Config::kMmaSide) != 0 || config.warp_keys() > kMaxWarpKeys)
    return unsupported("tile_n must give each of the {} key_warps 16, 32, 48 or 64 keys", config.key_warps);
  if (choice.splits % config.cluster != 0) return unsupported("splits must be a multiple of cluster");
  return std::nullopt;
}

Argument argument_of(const Problem& problem, const Choice& choice) {
  const DeviceLayout layout = layout_of(problem);
  const abi::AttentionShape shape = shape_of(problem);
  Argument argument =
      Argument::of(Params{.k = global_tensor(layout.k),
                          .v = global_tensor(layout.v),
                          .q = global_tensor(layout.q),
                          .splits = abi::Divisor::of(choice.splits),
                          .keys_per_split = round_up(ceil_div(shape.keys, choice.splits), Config::kMmaSide),
                          .shape = shape,
                          .outputs = outputs_of(layout)});
  argument.patches = {address_patch(offsetof(Params, q.address), "q"), address_patch(offsetof(Params, k.address), "k"),
                      address_patch(offsetof(Params, v.address), "v")};
  patch_outputs(argument, offsetof(Params, outputs));
  return argument;
}

/// For the merge through global memory.
void add_workspaces(Plan& plan, const Config& config) {
  Launch& launch = plan.launches.front();
  const int64_t blocks = int64_t{launch.shape.grid[0]} * launch.shape.grid[1] * launch.shape.grid[2];
  const int64_t pieces = blocks * config.pieces_per_block();
  const auto add = [&](size_t offset_bytes, Workspace workspace) {
    launch.arguments.front().patches.push_back(address_patch(offset_bytes, workspace.name));
    plan.workspaces.push_back(std::move(workspace));
  };
  add(offsetof(Params, partial_values), {"partial_values", pieces * abi::kPieceValueBytes});
  add(offsetof(Params, partial_log_sums), {"partial_log_sums", pieces * int64_t{sizeof(float)}});
  add(offsetof(Params, arrivals), {"arrivals", blocks * int64_t{sizeof(abi::u32)}, Workspace::Start::kZero});
}

OrUnsupported<Plan> plan(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  const Choice choice = choose(problem, requested, device);
  if (auto why = check_choice(choice, problem)) return *why;
  const Config& config = choice.config;
  const int64_t grid_x = ceil_div(packed_rows(problem), config.tile_m) * choice.splits;
  if (grid_x > INT32_MAX) return unsupported("{} blocks for each KV head are too many: lower splits", grid_x);

  Launch launch{.kernel = {.path = "sm90/decode.cu",
                           .entry = "sm90_decode",
                           .defines = kernel_defines(problem, {{"TILE_M", config.tile_m},
                                                               {"TILE_N", config.tile_n},
                                                               {"STAGES", config.stages},
                                                               {"KEY_WARPS", config.key_warps},
                                                               {"CLUSTER", config.cluster}})},
                .shape = {.grid = {static_cast<uint32_t>(grid_x), static_cast<uint32_t>(problem.kv_heads),
                                   static_cast<uint32_t>(problem.batch)},
                          .block = {static_cast<uint32_t>(config.threads()), 1, 1},
                          .cluster = {static_cast<uint32_t>(config.cluster), 1, 1},
                          .shared_bytes = static_cast<uint32_t>(config.shared_bytes())},
                .arguments = {argument_of(problem, choice)}};
  Plan result{.launches = {std::move(launch)},
              .tuning = {{"tile_m", config.tile_m},
                         {"tile_n", config.tile_n},
                         {"stages", config.stages},
                         {"key_warps", config.key_warps},
                         {"splits", choice.splits},
                         {"cluster", config.cluster}}};
  if (choice.splits > config.cluster) add_workspaces(result, config);
  return result;
}

int suitability(const Problem& problem, const DeviceSpec& /*device*/) {
  return packed_rows(problem) <= kMaxTileM ? 2 : 0;
}

}  // namespace

Family sm90_decode() {
  return {.name = "sm90-decode",
          .summary = "for few query rows: packed heads, keys split over the chip, one launch",
          .archs = {90},
          .ran_on_hardware = true,
          .axes = {{"tile_m", "packed query rows in a block", 1, kMaxTileM},
                   {"tile_n", "keys in a stage", 16, 256, Config::kMmaSide},
                   {"stages", "buffers for K and V", 2, 16},
                   {"key_warps", "warps that share out a stage's keys", 1, 8},
                   {"splits", "blocks that share out a sequence's keys", 1, 1024},
                   {"cluster", "splits that merge through distributed shared memory", 1, 16}},
          .plan = plan,
          .suitability = suitability};
}

}  // namespace fmha
