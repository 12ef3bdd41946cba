#include "families/sm90_prefill.hpp"

#include <algorithm>

#include "abi/sm90_prefill.hpp"
#include "families/attention_arguments.hpp"
#include "families/prefill_plan.hpp"

namespace fmha {
namespace {

using Config = abi::Sm90PrefillConfig;

constexpr int kMinTileN = 32;
constexpr int kMinStages = 2;       // a consumer holds one block's V while it waits for the next
constexpr int kLoopRegisters = 24;  // a consumer's needs besides its matrices

bool fits_registers(const Config& config) {
  return config.matrix_registers() + kLoopRegisters <= config.consumer_registers();
}

int tile_n_multiple(const abi::Operands& operands) {
  return operands.v_transposed ? abi::Panels::kColumns : abi::Operands::kStepDepth;
}

Config choose_config(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  Config config{.layout = {.operands = operands_of(problem), .slab_rows = Config::kSlabRows}};
  abi::PrefillLayout& layout = config.layout;
  const bool narrow = std::max(problem.hd, problem.hdv) <= 64;
  layout.slabs = tuned(requested, "tile_m", narrow ? 192 : 128) / Config::kSlabRows;
  layout.stages = tuned(requested, "stages", kMinStages);
  layout.cluster = tuned(requested, "cluster", 1);
  layout.pack = tuned(requested, "pack", 1);
  config.q_steps = std::min(tuned(requested, "q_steps", 0), layout.operands.qk_steps());
  config.poly_eighths = tuned(requested, "poly_eighths", 0);

  layout.tile_n = 128;
  while (layout.tile_n - tile_n_multiple(layout.operands) >= kMinTileN &&
         (!fits_registers(config) || layout.shared_bytes() > device.shared_bytes_per_block))
    layout.tile_n -= tile_n_multiple(layout.operands);
  layout.tile_n = tuned(requested, "tile_n", layout.tile_n);
  config.late_steps = std::min(tuned(requested, "late_steps", 0), layout.tile_n / abi::Operands::kStepDepth - 1);
  return config;
}

OrUnsupported<Plan> plan(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  const Config config = choose_config(problem, requested, device);
  const abi::PrefillLayout& layout = config.layout;
  if (layout.stages < kMinStages) return unsupported("sm90-prefill needs at least {} stages", kMinStages);
  if (layout.tile_n % tile_n_multiple(layout.operands) != 0)
    return unsupported("with V transposed, tile_n must be a multiple of {}", tile_n_multiple(layout.operands));
  if (!fits_registers(config))
    return unsupported(
        "this tuning needs {} registers a thread and tile_m {} leaves {}: lower tile_n, tile_m or q_steps",
        config.matrix_registers() + kLoopRegisters, layout.slabs * layout.slab_rows, config.consumer_registers());
  return plan_prefill(problem, requested, device, layout,
                      {.path = "sm90/prefill.cu",
                       .entry = "sm90_prefill",
                       .threads = config.threads(),
                       .shared_bytes = layout.shared_bytes(),
                       .tuning = {{"cluster", layout.cluster},
                                  {"q_steps", config.q_steps},
                                  {"late_steps", config.late_steps},
                                  {"poly_eighths", config.poly_eighths}}});
}

}  // namespace

Family sm90_prefill() {
  return {.name = "sm90-prefill",
          .summary = "TMA and wgmma; persistent and warp-specialised",
          .archs = {90},
          .ran_on_hardware = true,
          .axes = prefill_axes({{"tile_m", "query rows in a block, 64 to a warpgroup", 64, 256, Config::kSlabRows},
                                {"tile_n", "keys in a step", kMinTileN, 256, abi::Operands::kStepDepth},
                                {"cluster", "blocks that share K and V by multicast", 1, 2},
                                {"q_steps", "steps of 16 columns of Q that stay in registers", 0, 16},
                                {"late_steps", "steps of 16 keys of P V that run under the softmax", 0, 15},
                                {"poly_eighths", "eighths of the exponentials computed by polynomial", 0, 8}}),
          .plan = plan,
          .suitability = [](const Problem&, const DeviceSpec&) { return 1; }};
}

}  // namespace fmha
