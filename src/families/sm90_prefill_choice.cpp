#include "families/sm90_prefill_choice.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/math.hpp"
#include "families/attention_arguments.hpp"

namespace fmha {
namespace {

using Config = abi::Sm90PrefillConfig;

constexpr int kMostSlabs = 4;
constexpr int kMostStages = 4;

bool fits(const Config& config, const DeviceSpec& device) {
  return registers_needed(config) <= config.consumer_registers() &&
         config.shared_bytes() <= device.shared_bytes_per_block;
}

/// Sets `value`, a field of `config`, to the largest that fits; or to `requested`, unless that is negative.
void grow(Config& config, int& value, int least, int most, int step, int requested, const DeviceSpec& device) {
  for (value = most; value - step >= least && !fits(config, device);) value -= step;
  if (requested >= 0) value = requested;
}

/// The best config with this many slabs. What is scarce goes to the axes in the order of their worth.
Config fill_config(const Problem& problem, const Tuning& requested, const DeviceSpec& device, int slabs) {
  const auto asked = [&](const char* axis) { return tuned(requested, axis, -1); };
  const abi::Operands operands = operands_of(problem);
  Config config{.layout = {.operands = operands,
                           .slab_rows = Config::kSlabRows,
                           .slabs = slabs,
                           .stages = tuned(requested, "stages", 2),
                           .cluster = tuned(requested, "cluster", 1),
                           .pack = tuned(requested, "pack", std::gcd(problem.group(), int64_t{Config::kWarpRows}))},
                .q_steps = std::min(tuned(requested, "q_steps", 0), operands.qk_steps()),
                .poly_eighths = tuned(requested, "poly_eighths", 0)};
  abi::PrefillLayout& layout = config.layout;
  const int o_panels = operands.o_columns() / abi::Panels::kColumns;

  grow(config, layout.tile_n, 64, 128, 64, asked("tile_n"), device);
  grow(config, config.staged_panels, 0, o_panels, 1, std::min(asked("staged_panels"), o_panels), device);
  grow(config, layout.stages, 2, kMostStages, 1, asked("stages"), device);
  // With 64 keys a step, reading Q and K both from shared memory takes all its bandwidth.
  if (layout.tile_n < 128 && slabs <= 2)
    grow(config, config.q_steps, 0, operands.qk_steps() / 2, 1, std::min(asked("q_steps"), operands.qk_steps()),
         device);
  // Three consumers hide each other's softmax. Two must also start it under their own MMAs.
  const int value_steps = layout.tile_n / abi::Operands::kStepDepth;
  config.late_steps = std::min(tuned(requested, "late_steps", slabs <= 2 ? value_steps - 2 : 0), value_steps - 1);
  return config;
}

/// In units of one slab on one key. All configs that keep the tensor cores busy run at nearly the same rate, so what
/// tells them apart is waste: rows past the end, keys past the diagonal, too few slabs, and idle SMs in the last wave.
double estimated_cost(const Problem& problem, const abi::PrefillLayout& layout, const DeviceSpec& device) {
  constexpr int64_t kSampledTiles = 64;
  constexpr double kKeysLostPerTile = 100;
  const double slabs_to_saturate = problem.hd + problem.hdv <= 128 ? 3 : problem.hd + problem.hdv <= 384 ? 2 : 1.5;

  const int64_t tiles_per_plane = ceil_div(problem.sq, layout.tile_positions());
  const int64_t sampled = std::min(tiles_per_plane, kSampledTiles);
  double total = 0, longest = 0;
  for (int64_t i = 1; i <= sampled; ++i) {
    const int64_t first = (i * tiles_per_plane / sampled - 1) * layout.tile_positions();
    const int64_t positions = std::min<int64_t>(layout.tile_positions(), problem.sq - first);
    const auto slabs = static_cast<double>(ceil_div(positions, layout.cluster * layout.slab_positions()));
    const auto keys = static_cast<double>(round_up(problem.visible_keys(first + positions - 1), layout.tile_n));
    const double cost = std::max(slabs, slabs_to_saturate) * (keys + kKeysLostPerTile);
    total += cost;
    longest = std::max(longest, cost);
  }
  const int64_t tiles = tiles_per_plane * problem.batch * (problem.heads / layout.pack);
  const double waves = static_cast<double>(tiles * layout.cluster) / device.sm_count;
  const double mean = total / static_cast<double>(sampled);
  // Tiles of one length run in whole waves; tiles of many lengths even out.
  return std::max(longest, mean * (mean > 0.8 * longest ? std::ceil(waves) : waves));
}

}  // namespace

int registers_needed(const Config& config) { return config.matrix_registers() + 32; }

int tile_n_multiple(const abi::Operands& operands) {
  return operands.v_transposed ? abi::Panels::kColumns : abi::Operands::kStepDepth;
}

Config choose_sm90_prefill(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  const auto with_slabs = [&](int slabs) { return fill_config(problem, requested, device, slabs); };
  Config best = with_slabs(tuned(requested, "tile_m", 2 * Config::kSlabRows) / Config::kSlabRows);
  if (requested.contains("tile_m")) return best;
  for (int slabs = 1; slabs <= kMostSlabs; ++slabs) {
    const Config config = with_slabs(slabs);
    if (fits(config, device) && (!fits(best, device) || estimated_cost(problem, config.layout, device) <
                                                            estimated_cost(problem, best.layout, device)))
      best = config;
  }
  return best;
}

}  // namespace fmha
