#include "candidates/builtin/sm90_prefill_choice.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/prefill_plan.hpp"
#include "core/math.hpp"
#include "problem/key_lists.hpp"

namespace fmha {
namespace {

using Config = abi::Sm90PrefillConfig;

constexpr int kMostSlabs = 4;
constexpr int kMostStages = 4;
constexpr int kRunKeys = 1024;

bool fits(const Config& config, const DeviceSpec& device) {
  return registers_needed(config) <= config.consumer_registers() &&
         config.shared_bytes() <= device.shared_bytes_per_block;
}

/// Sets `value`, a field of `config`, to the largest that fits; or to `requested`, unless that is negative.
void grow(Config& config, int& value, int least, int most, int step, int requested, const DeviceSpec& device) {
  for (value = most; value - step >= least && !fits(config, device);) value -= step;
  if (requested >= 0) value = requested;
}

/// Multicast pays where a block has few rows for the bytes of K and V that it reads, unless pairs of blocks waste much
/// at the end of a sequence or on the diagonal.
bool wants_cluster(const Problem& problem, int slabs) {
  constexpr int64_t kLeastRows = 2048;
  return slabs == 2 && problem.dtype != DType::kFp8 && problem.hd + problem.hdv > 256 &&
         problem.sq * problem.group() >= kLeastRows;
}

/// The best config with this many slabs. What is scarce goes to the axes in the order of their worth.
Config fill_config(const Problem& problem, const Tuning& requested, const DeviceSpec& device, int slabs) {
  const auto asked = [&](const char* axis) { return tuned(requested, axis, -1); };
  const abi::Operands operands = operands_of(problem);
  const int q_steps = operands.q(Config::kSlabRows).steps();
  const bool carries = problem.dtype == DType::kFp8 && longest_row(problem) > kRunKeys;
  Config config{.layout = {.operands = operands,
                           .slab_rows = Config::kSlabRows,
                           .slabs = slabs,
                           .stages = tuned(requested, "stages", 2),
                           .cluster = tuned(requested, "cluster", wants_cluster(problem, slabs) ? 2 : 1),
                           .pack = tuned(requested, "pack", std::gcd(problem.group(), int64_t{Config::kWarpRows})),
                           .packed_v = problem.dtype == DType::kFp8},
                .q_steps = std::min(tuned(requested, "q_steps", 0), q_steps),
                .poly_eighths = tuned(requested, "poly_eighths", 0),
                .turns = tuned(requested, "turns", problem.dtype != DType::kFp8 || slabs < 3) != 0,
                .run_blocks = carries ? 1 : 0};
  abi::PrefillLayout& layout = config.layout;
  const int o_panels = operands.o_columns() / abi::Panels::kColumns;

  grow(config, layout.tile_n, 64, 128, layout.packed_v ? 32 : 64, asked("tile_n"), device);
  if (carries) config.run_blocks = tuned(requested, "run_blocks", ceil_div(kRunKeys, layout.tile_n));
  grow(config, config.staged_panels, 0, o_panels, 1, std::min(asked("staged_panels"), o_panels), device);
  grow(config, layout.stages, 2, kMostStages, 1, asked("stages"), device);
  // With 64 keys a step, reading Q and K both from shared memory takes all its bandwidth.
  if (layout.tile_n < 128 && slabs <= 2)
    grow(config, config.q_steps, 0, q_steps / 2, 1, std::min(asked("q_steps"), q_steps), device);
  // Three consumers hide each other's softmax. Two must start a long one under their own MMAs.
  const int value_steps = config.value_steps();
  config.late_steps = std::min(tuned(requested, "late_steps", slabs <= 2 && layout.tile_n >= 128 ? value_steps - 2 : 0),
                               value_steps - 1);
  return config;
}

/// What a config's tiles cost, in units of one slab on one key. All configs that keep the tensor cores busy run at
/// nearly the same rate, so what tells them apart is waste: rows past the end, keys past the diagonal, too few slabs,
/// and idle SMs in the last wave.
class CostModel {
 public:
  CostModel(const Problem& problem, const abi::PrefillLayout& layout, int workers)
      : workers_(workers), has_window_(problem.window_slides()) {
    const int64_t width = problem.key_and_value_bytes() / abi::kElementBytes;
    slabs_to_saturate_ = width <= 128 ? 3 : width <= 384 ? 1.9 : 1.5;
    per_key_ = std::max<double>(layout.slabs, slabs_to_saturate_);
    for (int64_t batch = 0; batch < problem.distinct_sequences(); ++batch) add(problem.sequence(batch), layout);
    mean_ = sum_ / static_cast<double>(std::max<int64_t>(tiles_, 1));
    tiles_ *= problem.batch / problem.distinct_sequences() * (problem.heads / layout.pack);
  }

  double time(int splits) const {
    const int64_t full_waves = tiles_ / workers_, rest = tiles_ % workers_;
    if (full_waves > 0 && evens_out()) return std::max(longest_, mean_ * static_cast<double>(tiles_) / workers_);
    const double whole = mean_ * static_cast<double>(full_waves);
    if (rest == 0) return whole;
    // Under the power limit, the SMs of a part-filled wave gain some of the clock that the idle ones leave.
    if (splits == 1)
      return whole + longest_ * (full_waves > 0 ? 0.85 + 0.15 * static_cast<double>(rest) / workers_ : 1);
    const double part = longest_ / splits + per_key_ * kKeysLostPerPart;
    return whole + part * static_cast<double>(ceil_div(rest * splits, workers_)) + per_key_ * kKeysPerMerge * splits;
  }

 private:
  static constexpr double kKeysLostPerTile = 100;
  static constexpr double kKeysLostPerPart = 400;
  static constexpr double kKeysPerMerge = 80;

  /// Tiles of many lengths do, and the last of them are too short to cut. Under a window only a sequence's first tiles
  /// are short, but they run last, and a wave of them is enough.
  bool evens_out() const {
    const double shortfall = 1 - mean_ / longest_;
    return mean_ < 0.8 * longest_ || (has_window_ && shortfall * static_cast<double>(tiles_) > 0.4 * workers_);
  }

  /// The keys, in whole blocks, that a run of `each` of these positions needs.
  static double mean_keys(const Sequence& sequence, const abi::PrefillLayout& layout, int64_t first, int64_t positions,
                          int64_t each) {
    int64_t blocks = 0;
    for (int64_t at = first, end = first + positions; at < end; at += each)
      blocks += ceil_div(sequence.visible_keys(std::min(at + each, end) - 1), layout.tile_n) -
                sequence.first_visible_key(at) / layout.tile_n;
    return static_cast<double>(blocks * layout.tile_n) / static_cast<double>(ceil_div(positions, each));
  }

  /// The tiles of one plane.
  void add(const Sequence& sequence, const abi::PrefillLayout& layout) {
    constexpr int64_t kSampledTiles = 64;
    const double rate = layout.slabs == 3 ? 0.985 : 1;
    const int64_t tiles = ceil_div(sequence.sq, layout.tile_positions());
    const int64_t sampled = std::min(tiles, kSampledTiles);
    for (int64_t i = 1; i <= sampled; ++i) {
      const int64_t first = (i * tiles / sampled - 1) * layout.tile_positions();
      const int64_t positions = std::min<int64_t>(layout.tile_positions(), sequence.sq - first);
      const auto slabs = static_cast<double>(ceil_div(positions, layout.cluster * layout.slab_positions()));
      // The blocks that a window's slabs skip at one end and at the other overlap in time. Past a diagonal alone, the
      // tile lasts as long as its last slab.
      const double keys =
          mean_keys(sequence, layout, first, positions, has_window_ ? layout.slab_positions() : positions);
      const double cost = std::max(slabs, slabs_to_saturate_) * rate * (keys + kKeysLostPerTile);
      sum_ += cost * static_cast<double>(tiles) / static_cast<double>(sampled);
      longest_ = std::max(longest_, cost);
    }
    tiles_ += tiles;
  }

  int workers_;
  bool has_window_;
  double slabs_to_saturate_ = 0;
  double sum_ = 0;
  int64_t tiles_ = 0;
  double mean_ = 0;
  double longest_ = 0;
  double per_key_ = 0;
};

}  // namespace

int registers_needed(const Config& config) { return config.matrix_registers() + 32; }

int tile_n_multiple(const abi::Operands& operands) {
  return operands.v_transposed && operands.element != abi::Element::kE4m3 ? abi::Panels::kColumns
                                                                          : operands.step_keys();
}

Sm90PrefillChoice choose_sm90_prefill(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  Sm90PrefillChoice best{};
  std::pair best_rank(true, HUGE_VAL);  // what fits comes first
  const auto consider = [&](const Config& config, double handicap) {
    const CostModel model(problem, config.layout, prefill_workers(config.layout, requested, device));
    for (int splits = tuned(requested, "splits", 1); splits <= tuned(requested, "splits", kMostPrefillSplits); ++splits)
      if (const std::pair rank(!fits(config, device), handicap * model.time(splits)); rank < best_rank) {
        best = {config, splits};
        best_rank = rank;
      }
  };

  const int asked_slabs = tuned(requested, "tile_m", 0) / Config::kSlabRows;
  for (int slabs = std::max(asked_slabs, 1); slabs <= (asked_slabs ? asked_slabs : kMostSlabs); ++slabs) {
    const Config config = fill_config(problem, requested, device, slabs);
    consider(config, 1);
    // A step more runs as fast, and may waste less past the last key. It leaves less room for the other buffers.
    constexpr double kLongerStepHandicap = 1.015;
    Tuning longer = requested;
    const bool is_open =
        longer.emplace("tile_n", config.layout.tile_n + tile_n_multiple(config.layout.operands)).second;
    if (is_open && problem.mask == Mask::kNone && !problem.is_paged() && !config.layout.packed_v && slabs > 1 &&
        fits(config, device))
      consider(fill_config(problem, longer, device, slabs), kLongerStepHandicap);
  }
  best.config.layout.cuts = best.splits > 1;
  return best;
}

}  // namespace fmha
