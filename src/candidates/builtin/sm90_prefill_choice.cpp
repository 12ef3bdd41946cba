#include "candidates/builtin/sm90_prefill_choice.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <iterator>
#include <numeric>

#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/decode_plan.hpp"
#include "candidates/builtin/dense_kv.hpp"
#include "candidates/builtin/prefill_plan.hpp"
#include "candidates/builtin/ragged_tiles.hpp"
#include "core/math.hpp"
#include "problem/pair_rules.hpp"
#include "problem/topk.hpp"

namespace fmha {
namespace {

using Config = abi::Sm90PrefillConfig;

constexpr int kMaxSubtiles = 4;
constexpr int kMaxStages = 4;
constexpr int kRunKeys = 1024;

bool fits(const Config& config, const DeviceSpec& device) {
  return config.registers_needed() <= config.consumer_registers() &&
         config.shared_bytes() <= device.shared_bytes_per_block;
}

/// Sets `value`, a field of `config`, to the largest that fits; or to `requested`, unless that is negative.
void grow(Config& config, int& value, int min, int max, int step, int requested, const DeviceSpec& device) {
  for (value = max; value - step >= min && (!fits(config, device) || config.starves_packer());) value -= step;
  if (requested >= 0) value = requested;
}

/// Multicast pays where a CTA has few rows for the bytes of K and V that it reads, unless pairs of CTAs waste much
/// at the end of a sequence or on the diagonal.
bool wants_cluster(const Problem& problem, int subtiles) {
  constexpr int64_t kMinRows = 2048;
  return subtiles == 2 && problem.dtype != DType::kFp8 && problem.hd + problem.hdv > 256 &&
         problem.sq * problem.group() >= kMinRows;
}

/// TMA is slow on rows that begin in the middle of a sector, as at head dim 72. Multicast halves those of each SM.
bool has_unaligned_rows(const Problem& problem) {
  constexpr int64_t kSectorColumns = 16, kMinRows = 256;
  return problem.dtype != DType::kFp8 && !problem.is_paged() && problem.sq * problem.group() >= kMinRows &&
         (problem.hd % kSectorColumns != 0 || problem.hdv % kSectorColumns != 0);
}

/// The packer does its work again for each tile. A launch does it once, but moves V through memory two more times.
/// The wider V is, the more the packer holds the consumers up.
bool wants_packer(const Problem& problem, const Tuning& requested) {
  const double max_rows = problem.hdv <= 128 ? 2048 : problem.hdv <= 192 ? 1100 : 550;
  return problem.v_layout == VLayout::kRow && tuned(requested, "cluster", 1) == 1 && rows_per_key(problem) <= max_rows;
}

/// The usual pack keeps a warp's rows of O in one TMA box. A sequence with too few queries to fill a tile that way may
/// do better with as many heads as fit. So may one with a few tiles, if it has keys enough that storing O hardly
/// counts.
std::vector<int> packs_to_try(const Problem& problem, const Tuning& requested) {
  const int usual = tuned(requested, "pack", std::gcd(problem.group(), int64_t{Config::kWarpRows}));
  const int widest = widest_pack(problem, Config::kSubtileRows);
  bool has_short_sequence = false;
  for (int64_t batch = 0; batch < problem.distinct_sequences(); ++batch) {
    constexpr int64_t kManyKeys = 4096;
    const Sequence sequence = problem.sequence(batch);
    const int64_t few_subtiles = sequence.seen_keys().size() >= kManyKeys ? 16 : 2;
    has_short_sequence |= sequence.sq * usual < few_subtiles * Config::kSubtileRows;
  }
  if (requested.contains("pack") || widest == usual || !has_short_sequence) return {usual};
  return {usual, widest};
}

/// The best config with this many Q subtiles. What is scarce goes to the axes in the order of their worth.
Config fill_config(const Problem& problem, const Tuning& requested, const DeviceSpec& device, int subtiles, int pack) {
  const auto asked = [&](const char* axis) { return tuned(requested, axis, -1); };
  const abi::Operands operands = operands_of(problem);
  const int q_steps = operands.q(Config::kSubtileRows).steps();
  const bool carries = problem.dtype == DType::kFp8 && longest_row(problem) > kRunKeys;
  Config config{.layout = {.operands = operands,
                           .subtile_rows = Config::kSubtileRows,
                           .subtiles = subtiles,
                           .stages = tuned(requested, "stages", 2),
                           .cluster = tuned(requested, "cluster", wants_cluster(problem, subtiles) ? 2 : 1),
                           .pack = pack,
                           .packed_v = problem.dtype == DType::kFp8,
                           .has_packer = problem.dtype == DType::kFp8 &&
                                         tuned(requested, "pack_v", !wants_packer(problem, requested)) == 0},
                .q_steps = std::min(tuned(requested, "q_steps", 0), q_steps),
                .poly_eighths = tuned(requested, "poly_eighths", 0),
                .turns = tuned(requested, "turns", problem.dtype != DType::kFp8 || subtiles < 3) != 0,
                .run_blocks = carries ? 1 : 0};
  abi::PrefillLayout& layout = config.layout;
  // A warp's rows of O are one box only if `pack` is a power of two.
  const int o_panels = layout.filled_rows() < layout.subtile_rows ? 0 : operands.o_columns() / abi::Panels::kColumns;
  config.staged_panels = std::min(tuned(requested, "staged_panels", 0), o_panels);

  const bool has_narrow_o =
      config.o_columns() % abi::Panels::kColumns != 0 && !operands.paged && !operands.v_transposed;
  const int narrow_step = problem.is_masked() ? 32 : 16;  // a diagonal wastes less on a divisor of tile_m
  const int tile_n_step = layout.packed_v ? 32 : has_narrow_o ? narrow_step : 64;
  grow(config, layout.tile_n, 64, 128, tile_n_step, asked("tile_n"), device);
  if (carries) config.run_blocks = tuned(requested, "run_blocks", ceil_div(kRunKeys, layout.tile_n));
  grow(config, config.staged_panels, 0, o_panels, 1, std::min(asked("staged_panels"), o_panels), device);
  grow(config, layout.stages, 2, kMaxStages, 1, asked("stages"), device);
  // With 64 keys a step, reading Q and K both from shared memory takes all its bandwidth. Carrying O takes much of it.
  const int held_steps = subtiles > 2 ? 0 : config.carries_fp16() ? q_steps : layout.tile_n < 128 ? q_steps / 2 : 0;
  grow(config, config.q_steps, 0, held_steps, 1, std::min(asked("q_steps"), q_steps), device);
  // Three consumers hide each other's softmax. Two must start a long one under their own MMAs.
  const int value_steps = config.value_steps();
  const int early_steps = layout.packed_v && operands.o_columns() == 192 ? 1 : 2;  // there, ptxas schedules two badly
  config.late_steps =
      std::min(tuned(requested, "late_steps", subtiles <= 2 && layout.tile_n >= 128 ? value_steps - early_steps : 0),
               value_steps - 1);
  if (Tuning without = requested; layout.has_packer && !fits(config, device) && without.emplace("pack_v", 1).second)
    return fill_config(problem, without, device, subtiles, pack);
  return config;
}

/// What a config's tiles cost, in units of one Q subtile on one key. All configs that keep the tensor cores busy run at
/// nearly the same rate, so what tells them apart is waste: rows past the end, keys past the diagonal, too few Q
/// subtiles, and idle SMs in the last wave.
class CostModel {
 public:
  CostModel(const Problem& problem, const Config& config, int workers)
      : workers_(workers),
        config_(config),
        width_(problem.key_and_value_bytes() / abi::kElementBytes),
        has_window_(problem.window_slides()),
        pair_mask_(problem.has_pair_mask() ? PairRules::of(problem) : nullptr) {
    for (int64_t batch = 0; batch < problem.distinct_sequences(); ++batch)
      add(batch, problem.sequence(batch), problem.group());
    mean_ = sum_ / static_cast<double>(std::max<int64_t>(tiles_, 1));
    reading_ *=
        static_cast<double>(problem.batch * problem.kv_heads) / static_cast<double>(problem.distinct_sequences());
    tiles_ *= problem.batch / problem.distinct_sequences() * (problem.heads / layout_.pack);
  }

  double time(int splits, bool merges_apart) const {
    const int64_t full_waves = tiles_ / workers_, rest = tiles_ % workers_;
    if (full_waves > 0 && evens_out()) return std::max(longest_, mean_ * static_cast<double>(tiles_) / workers_);
    const double whole = mean_ * static_cast<double>(full_waves);
    if (rest == 0) return whole;
    // Under the power limit, the SMs of a part-filled wave gain some of the clock that the idle ones leave.
    if (splits == 1)
      return full_waves > 0 ? whole + longest_ * (0.85 + 0.15 * static_cast<double>(rest) / workers_)
                            : with_reading(longest_);
    const auto waves = static_cast<double>(ceil_div(rest * splits, workers_));
    const double per_key = key_cost(layout_.subtiles);
    if (full_waves > 0)  // `merges_apart` is not priced here, so the kernel keeps merging by itself
      return whole + (longest_ / splits + per_key * kKeysLostPerSplit) * waves + per_key * kKeysPerMerge * splits;
    // With no wave before it to hide behind, every KV tile counts.
    const double kv_tiles = std::round((longest_ / per_key - kKeysLostPerTile) / layout_.tile_n);
    const double us_per_unit = kUsPerColumn * static_cast<double>(width_);
    return with_reading(per_key * (layout_.tile_n * std::ceil(kv_tiles / splits) + kKeysLostPerTile) * waves) +
           lone_splits_us(splits, waves, merges_apart) / us_per_unit;
  }

 private:
  static constexpr double kKeysLostPerTile = 100;
  static constexpr double kKeysLostPerSplit = 400;
  static constexpr double kKeysPerMerge = 80;
  static constexpr double kUsPerColumn = 1.85e-5;      ///< a unit, for each of `width_`
  static constexpr double kTimeToReadKey = 1.0 / 28;   ///< the memory feeds so many SMs that have one Q subtile each
  static constexpr double kSharedReadHandicap = 1.15;  ///< where several tiles read the same keys through the L2

  /// What handing in and merging take where there are few tiles. The constants are fitted to an H100's times on random
  /// shapes, at head dims 64 to 256.
  double lone_splits_us(int splits, double waves, bool merges_apart) const {
    constexpr double kUsPerWave = 1.1, kUsPerSubtile = 0.85, kLaunchUs = 0.2, kTripUs = 0.37;
    constexpr double kCardBytesPerUs = 3e6, kSmBytesPerUs = 400e3;
    const double sm_bytes = splits * layout_.subtiles * abi::kWarpgroupWarps * config_.partial_bytes();
    // Shorter tiles hand in while the longest still run.
    const double late_bytes = sm_bytes * static_cast<double>(tiles_ * layout_.cluster) * mean_ / longest_;
    const double handing_in = (kUsPerWave + kUsPerSubtile * layout_.subtiles) * waves + late_bytes / kCardBytesPerUs;
    if (merges_apart) return handing_in + kLaunchUs;
    // A warp merges a panel of a few splits in each trip to the L2.
    const auto trips = static_cast<double>(ceil_div(config_.o_columns(), abi::Panels::kColumns) *
                                           ceil_div(splits, config_.splits_in_flight()));
    return handing_in + (kTripUs * trips + sm_bytes / kSmBytesPerUs) * waves;
  }

  /// Too few Q subtiles cannot hide each other's softmax, least of all where their MMAs are short.
  double key_cost(int64_t subtiles) const {
    const bool is_fp8 = layout_.operands.element == abi::Element::kE4m3;
    if (subtiles > 2) return static_cast<double>(subtiles);
    if (width_ <= 128) return subtiles == 1 ? 2 : is_fp8 ? 2.45 : 2.8;
    if (width_ <= 192 && !is_fp8) return subtiles == 1 ? 1.8 : 2.2;
    return subtiles == 1 ? 1.55 : 2;
  }

  /// Where all tiles run at once, none is done before K and V have been read, however finely they are split.
  double with_reading(double attending) const {
    constexpr double kNotOverlapped = 0.15;
    return std::max(attending, reading_) + kNotOverlapped * std::min(attending, reading_);
  }

  /// Tiles of many lengths do, and the last of them are too short to split. Under a window only a sequence's first
  /// tiles are short, but they run last, and a wave of them is enough.
  bool evens_out() const {
    const double shortfall = 1 - mean_ / longest_;
    return mean_ < 0.8 * longest_ || (has_window_ && shortfall * static_cast<double>(tiles_) > 0.4 * workers_);
  }

  /// The keys, in whole KV tiles, that a run of `each` of these positions needs.
  double mean_keys(const Sequence& sequence, int64_t first, int64_t positions, int64_t each) const {
    int64_t kv_tiles = 0;
    for (int64_t at = first, end = first + positions; at < end; at += each)
      kv_tiles += ceil_div(sequence.visible_keys(std::min(at + each, end) - 1), layout_.tile_n) -
                  sequence.first_visible_key(at) / layout_.tile_n;
    return static_cast<double>(kv_tiles * layout_.tile_n) / static_cast<double>(ceil_div(positions, each));
  }

  /// The same for a tile of the first heads under a pair mask. One that straddles the mask's blocks needs those of
  /// both.
  double listed_keys(int64_t batch, const Sequence& sequence, KeyRange queries) const {
    int64_t keys = 0;
    for (int64_t key = sequence.first_visible_key(queries.begin) / layout_.tile_n * layout_.tile_n;
         key < sequence.visible_keys(queries.end - 1); key += layout_.tile_n)
      if (pair_mask_->cover({batch, {0, layout_.pack}, queries, {key, key + layout_.tile_n}}) != Cover::kNone)
        keys += layout_.tile_n;
    return static_cast<double>(keys);
  }

  /// The tiles of one batch_head.
  void add(int64_t batch, const Sequence& sequence, int64_t group) {
    const int64_t most_sampled = pair_mask_ ? 16 : 64;
    const double rate = layout_.subtiles == 3 ? 0.985 : 1;
    const int64_t tiles = ceil_div(sequence.sq, layout_.tile_positions());
    const int64_t sampled = std::min(tiles, most_sampled);
    for (int64_t i = 1; i <= sampled; ++i) {
      const int64_t first = (i * tiles / sampled - 1) * layout_.tile_positions();
      const int64_t positions = std::min<int64_t>(layout_.tile_positions(), sequence.sq - first);
      // A last tile that is partly empty must not stand for full ones.
      const int64_t subtiles =
          tiles > sampled ? layout_.subtiles : ceil_div(positions, layout_.cluster * layout_.subtile_positions());
      // The KV tiles that a window's Q subtiles skip at one end and at the other overlap in time. Past a diagonal
      // alone, the tile lasts as long as its last Q subtile.
      const double keys =
          pair_mask_ ? listed_keys(batch, sequence, {first, first + positions})
                     : mean_keys(sequence, first, positions, has_window_ ? layout_.subtile_positions() : positions);
      const double cost = key_cost(subtiles) * rate * (keys + kKeysLostPerTile);
      sum_ += cost * static_cast<double>(tiles) / static_cast<double>(sampled);
      longest_ = std::max(longest_, cost);
    }
    tiles_ += tiles;
    reading_ += static_cast<double>(sequence.seen_keys().size()) * kTimeToReadKey *
                (layout_.is_streamed(group, sequence.sq) ? 1 : kSharedReadHandicap);
  }

  int workers_;
  Config config_;
  abi::PrefillLayout layout_ = config_.layout;
  int64_t width_;  ///< of K and V, in 16-bit columns
  bool has_window_;
  std::shared_ptr<const PairRules> pair_mask_;
  double sum_ = 0;
  int64_t tiles_ = 0;
  double mean_ = 0;
  double longest_ = 0;
  double reading_ = 0;  ///< K and V from memory, once
};

struct Contender {
  Config config;
  double handicap;  ///< for what the cost model leaves out
};

/// The smallest comes first.
std::vector<Contender> configs_to_try(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  std::vector<Contender> contenders;
  const int asked_subtiles = tuned(requested, "tile_m", 0) / Config::kSubtileRows;
  const int max_subtiles = asked_subtiles > 0 ? asked_subtiles : kMaxSubtiles;
  for (const int pack : packs_to_try(problem, requested))
    for (int subtiles = std::max(asked_subtiles, 1); subtiles <= max_subtiles; ++subtiles) {
      const Config config = fill_config(problem, requested, device, subtiles, pack);
      const int64_t positions_before_last = int64_t{subtiles - 1} * config.layout.subtile_positions();
      if (asked_subtiles == 0 && positions_before_last >= problem.sq) break;  // the last consumer would have no rows
      constexpr double kUnstagedHandicap = 1.05;
      // Loading a KV tile of unaligned rows takes about as long as one more Q subtile would.
      const double handicap = (config.layout.filled_rows() < Config::kSubtileRows ? kUnstagedHandicap : 1) *
                              (has_unaligned_rows(problem) ? 1 + 1.0 / (subtiles * config.layout.cluster) : 1);
      contenders.push_back({config, handicap});
      // A step more runs as fast, and may waste less past the last key. It leaves less room for the other buffers.
      constexpr double kLongerStepHandicap = 1.015;
      Tuning longer = requested;
      const bool is_open =
          longer.emplace("tile_n", config.layout.tile_n + tile_n_multiple(config.layout.operands)).second;
      if (is_open && !problem.is_masked() && !problem.is_paged() && !config.layout.packed_v && subtiles > 1 &&
          fits(config, device))
        contenders.push_back({fill_config(problem, longer, device, subtiles, pack), handicap * kLongerStepHandicap});
    }
  if (Tuning paired = requested; has_unaligned_rows(problem) && paired.emplace("cluster", 2).second)
    std::ranges::copy(configs_to_try(problem, paired, device), std::back_inserter(contenders));
  return contenders;
}

}  // namespace

int tile_n_multiple(const abi::Operands& operands) {
  return operands.v_transposed && operands.element != abi::Element::kE4m3 ? abi::Panels::kColumns
                                                                          : operands.step_keys();
}

Sm90PrefillChoice choose_sm90_prefill(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  Sm90PrefillChoice best{};  // if nothing fits, the smallest, so that the refusal blames what was asked for
  double best_time = HUGE_VAL;
  for (const auto& [config, handicap] : configs_to_try(problem, requested, device)) {
    const CostModel model(problem, config, prefill_workers(config.layout, requested, device));
    const int most_splits = tuned(requested, "splits", abi::Sm90PrefillMerge::kMaxSplits);
    for (int splits = tuned(requested, "splits", 1); splits <= most_splits; ++splits) {
      const bool launch_pays = model.time(splits, true) < model.time(splits, false);
      const bool merges_apart = tuned(requested, "merge_launch", launch_pays) != 0;
      const double time = fits(config, device) ? handicap * model.time(splits, merges_apart) : HUGE_VAL;
      if (best.splits == 0 || time < best_time) {
        best = {config, splits};
        best.config.merges_apart = merges_apart;
        best_time = time;
      }
    }
  }
  // The cost model knows nothing of overlap. A mixed batch may do better if its last decode tiles are split.
  if (constexpr int kSplits = 2; problem.is_ragged() && !requested.contains("splits")) {
    const abi::PrefillLayout& layout = best.config.layout;
    if (ragged_tiles(problem, layout, 0, prefill_workers(layout, requested, device), kSplits).split_tiles > 0)
      best.splits = kSplits;
  }
  best.config.layout.has_splits = best.splits > 1;
  best.config.merges_apart &= best.splits > 1;
  // Beside a wide O and a merge, a consumer that is alone or that carries O would spill more of Q than this.
  const int merging_q_steps = best.config.carries_fp16() ? 0 : best.config.layout.subtiles == 1 ? 4 : INT_MAX;
  if (best.splits > 1 && !requested.contains("q_steps"))
    best.config.q_steps = std::min(best.config.q_steps, merging_q_steps);
  return best;
}

}  // namespace fmha
