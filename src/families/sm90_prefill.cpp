#include "families/sm90_prefill.hpp"

#include <algorithm>
#include <bit>

#include "abi/sm90_prefill.hpp"
#include "core/math.hpp"
#include "families/attention_arguments.hpp"
#include "families/panel_maps.hpp"

namespace fmha {
namespace {

using Config = abi::Sm90PrefillConfig;
using Params = abi::Sm90PrefillParams;

constexpr int kMinTileN = 32;
constexpr int kLoopRegisters = 24;  // a consumer's needs besides its matrices

bool fits_registers(const Config& config) {
  return config.matrix_registers() + kLoopRegisters <= config.consumer_registers();
}

int tile_n_multiple(const Config& config) { return config.v_transposed ? abi::Panels::kColumns : Config::kStepDepth; }

Config choose_config(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  Config config{.element = element_of(problem.dtype),
                .hd = static_cast<int>(problem.hd),
                .hdv = static_cast<int>(problem.hdv),
                .v_transposed = problem.v_layout == VLayout::kTransposed};
  const bool narrow = std::max(config.hd, config.hdv) <= 64;
  config.consumers = tuned(requested, "tile_m", narrow ? 192 : 128) / Config::kSlabRows;
  config.stages = tuned(requested, "stages", 2);
  config.cluster = tuned(requested, "cluster", 1);
  config.pack = tuned(requested, "pack", 1);
  config.q_steps = std::min(tuned(requested, "q_steps", 0), config.qk_steps());
  config.poly_eighths = tuned(requested, "poly_eighths", 0);

  config.tile_n = 128;
  while (config.tile_n - tile_n_multiple(config) >= kMinTileN &&
         (!fits_registers(config) || config.shared_bytes() > device.shared_bytes_per_block))
    config.tile_n -= tile_n_multiple(config);
  config.tile_n = tuned(requested, "tile_n", config.tile_n);
  return config;
}

std::optional<Unsupported> check_config(const Config& config, const Problem& problem) {
  if (config.tile_n % tile_n_multiple(config) != 0)
    return unsupported("with V transposed, tile_n must be a multiple of {}", tile_n_multiple(config));
  if (!std::has_single_bit(static_cast<unsigned>(config.pack)) || problem.group() % config.pack != 0)
    return unsupported("pack must be a power of two that divides the {} query heads of a KV head", problem.group());
  if (!fits_registers(config))
    return unsupported(
        "this tuning needs {} registers a thread and tile_m {} leaves {}: lower tile_n, tile_m or q_steps",
        config.matrix_registers() + kLoopRegisters, config.consumers * Config::kSlabRows, config.consumer_registers());
  return std::nullopt;
}

abi::TileOrder tile_order(const Problem& problem, const Config& config, int section_mib) {
  const int64_t kv_head_bytes = problem.sk * (problem.hd + problem.hdv) * element_bytes(problem.dtype);
  const int64_t kv_heads =
      std::clamp<int64_t>((int64_t{section_mib} << 20) / kv_head_bytes, 1, problem.batch * problem.kv_heads);
  return abi::TileOrder::of(static_cast<int>(problem.batch), static_cast<int>(problem.heads / config.pack),
                            static_cast<int>(ceil_div(problem.sq, config.tile_positions())),
                            static_cast<int>(kv_heads * problem.group() / config.pack));
}

Argument argument_of(const Problem& problem, const Config& config, const abi::TileOrder& order) {
  Argument argument =
      Argument::of(Params{.outputs = outputs_of(layout_of(problem)), .shape = shape_of(problem), .order = order});
  argument.patches = {{offsetof(Params, q), query_map(problem, config.pack, config.slab_positions())},
                      {offsetof(Params, k), key_map(problem, config.k().rows / config.cluster)},
                      {offsetof(Params, v), value_map(problem, config.v().rows / config.cluster)},
                      address_patch(offsetof(Params, tile_counter), "tile_counter")};
  patch_outputs(argument, offsetof(Params, outputs));
  return argument;
}

OrUnsupported<Plan> plan(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  const Config config = choose_config(problem, requested, device);
  if (auto why = check_config(config, problem)) return *why;
  const int section_mib = tuned(requested, "section_mib", problem.mask == Mask::kNone ? 0 : 16);
  const abi::TileOrder order = tile_order(problem, config, section_mib);
  const int sms = std::min(tuned(requested, "sms", device.sm_count), device.sm_count);
  const int clusters = std::clamp(sms / config.cluster, 1, order.tiles);

  Launch launch{.kernel = {.path = "sm90/prefill.cu",
                           .entry = "sm90_prefill",
                           .defines = kernel_defines(problem, {{"CONSUMERS", config.consumers},
                                                               {"TILE_N", config.tile_n},
                                                               {"STAGES", config.stages},
                                                               {"CLUSTER", config.cluster},
                                                               {"PACK", config.pack},
                                                               {"Q_STEPS", config.q_steps},
                                                               {"POLY_EIGHTHS", config.poly_eighths}})},
                .shape = {.grid = {static_cast<uint32_t>(clusters * config.cluster), 1, 1},
                          .block = {static_cast<uint32_t>(config.threads()), 1, 1},
                          .cluster = {static_cast<uint32_t>(config.cluster), 1, 1},
                          .shared_bytes = static_cast<uint32_t>(config.shared_bytes())},
                .arguments = {argument_of(problem, config, order)}};
  return Plan{.launches = {std::move(launch)},
              .workspaces = {{.name = "tile_counter", .bytes = sizeof(abi::u32), .start = Workspace::Start::kZero}},
              .tuning = {{"tile_m", config.consumers * Config::kSlabRows},
                         {"tile_n", config.tile_n},
                         {"stages", config.stages},
                         {"cluster", config.cluster},
                         {"pack", config.pack},
                         {"q_steps", config.q_steps},
                         {"poly_eighths", config.poly_eighths},
                         {"section_mib", section_mib},
                         {"sms", sms}}};
}

}  // namespace

Family sm90_prefill() {
  return {.name = "sm90-prefill",
          .summary = "TMA and wgmma; persistent and warp-specialised",
          .archs = {90},
          .ran_on_hardware = true,
          .axes = {{"tile_m", "query rows in a block, 64 to a warpgroup", 64, 256, Config::kSlabRows},
                   {"tile_n", "keys in a step", kMinTileN, 256, Config::kStepDepth},
                   {"stages", "buffers for K, and for V", 2, 8},
                   {"cluster", "blocks that share K and V by multicast", 1, 2},
                   {"pack", "query heads of one KV head in the same rows", 1, Config::kSlabRows},
                   {"q_steps", "steps of 16 columns of Q that stay in registers", 0, 16},
                   {"poly_eighths", "eighths of the exponentials computed by polynomial", 0, 8},
                   {"section_mib", "MiB of K and V whose tiles run together, longest first", 0, 1024},
                   {"sms", "the most SMs to use", 1, 1024}},
          .plan = plan,
          .suitability = [](const Problem&, const DeviceSpec&) { return 1; }};
}

}  // namespace fmha
