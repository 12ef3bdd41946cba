#include "candidates/builtin/sm100_prefill_choice.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/pair_tables.hpp"
#include "candidates/builtin/panel_maps.hpp"
#include "candidates/builtin/prefill_plan.hpp"
#include "core/math.hpp"

// The cycles in this file are read off the timing model's predictions for a B200. None was measured on a card.

namespace fmha {
namespace {

using Config = abi::Sm100PrefillConfig;

constexpr int kMaxStages = 4;
constexpr int kFasterEx2Arch = 103;

bool fits(const Config& config, const DeviceSpec& device) {
  return config.shared_bytes() <= device.shared_bytes_per_block && config.tmem_columns_used() <= abi::kTmemColumns;
}

/// Of one step's Q K and P V.
int mma_cycles(const Config& config) {
  const abi::Operands& operands = config.layout.operands;
  return (config.k().steps() * abi::kUmmaKeys + abi::kUmmaKeys / operands.step_keys() * config.o_columns()) / 2;
}

/// A polynomial takes more instructions than `ex2`, and so more power. Long MMAs hide a softmax without it.
int poly_eighths_for(const Config& config, const DeviceSpec& device) {
  constexpr int kHidesEx2 = 1536, kHidesMost = 1280;
  if (device.arch == kFasterEx2Arch || mma_cycles(config) >= kHidesEx2) return 0;
  return mma_cycles(config) >= kHidesMost ? 2 : 3;
}

Config fill_config(const Problem& problem, const Tuning& requested, const DeviceSpec& device, int subtiles,
                   int cluster) {
  Config config{
      .layout = {.operands = operands_of(problem),
                 .subtile_rows = abi::kUmmaRows,
                 .subtiles = subtiles,
                 .tile_n = abi::kUmmaKeys,
                 .stages = tuned(requested, "stages", 1),
                 .cluster = cluster,
                 .pack = tuned(requested, "pack", sm100_prefill_pack(problem)),
                 .box_rows = key_box_rows(problem, abi::kUmmaKeys / cluster)},
      .q_buffers = std::max(tuned(requested, "q_buffers", subtiles), subtiles),
      .staged_panels = tuned(requested, "staged_panels", 0),

  };
  config.poly_eighths = tuned(requested, "poly_eighths", poly_eighths_for(config, device));
  // The buffers grow in the order of what they gain.
  const auto grow = [&](const char* axis, int& count, int most) {
    while (!requested.contains(axis) && count < most) {
      ++count;
      if (fits(config, device)) continue;
      --count;
      break;
    }
  };
  const int o_panels = static_cast<int>(ceil_div(problem.hdv, abi::Panels::kColumns));
  grow("stages", config.layout.stages, 2);
  grow("staged_panels", config.staged_panels, 1);
  grow("q_buffers", config.q_buffers, subtiles + 1);
  grow("staged_panels", config.staged_panels, std::min(o_panels, 2));
  grow("stages", config.layout.stages, 3);
  grow("q_buffers", config.q_buffers, 2 * subtiles);
  grow("stages", config.layout.stages, kMaxStages);
  grow("staged_panels", config.staged_panels, o_panels);
  // In fp8, the MMAs of 64 early keys would be over long before the late ones arrive.
  const int late_keys = problem.dtype == DType::kFp8 && subtiles == 2 ? 32 : 64;
  config.late_keys = tuned(requested, "late_keys", config.slots() == Config::kMaxSlots ? 0 : late_keys);
  return config;
}

/// How long a config takes over a problem's tiles, in cycles.
class CostModel {
 public:
  CostModel(const Problem& problem, const Config& config, int workers)
      : workers_(workers),
        tile_result_bytes_(static_cast<double>(config.cluster_warps()) * config.partial_bytes()),
        hand_in_(config.layout.subtiles * abi::kWarpgroupWarps * config.partial_bytes() / kBytesWrittenBySm) {
    const abi::PrefillLayout& layout = config.layout;
    const double step = step_cycles(config);
    const auto [share, most_steps] = sample_lists(problem, layout);
    longest_ = step * static_cast<double>(most_steps);
    const int64_t positions = layout.tile_positions() / layout.subtiles;
    double sum = 0;
    for (int64_t batch = 0; batch < problem.distinct_sequences(); ++batch) {
      const Sequence sequence = problem.sequence(batch);
      for (int64_t first = 0; first < sequence.sq; first += layout.tile_positions(), ++tiles_) {
        double cycles = kCyclesLostPerTile;
        for (int subtile = 0; subtile < layout.subtiles; ++subtile)
          cycles += step * share * static_cast<double>(steps_of(sequence, first + subtile * positions, positions));
        sum += cycles;
        longest_ = std::max(longest_, cycles);
      }
    }
    mean_ = sum / static_cast<double>(std::max<int64_t>(tiles_, 1));
    most_splits_ = std::clamp(static_cast<int>(longest_ / (step * layout.subtiles)), 1, kMaxSm100PrefillSplits);
    tiles_ *= problem.batch / problem.distinct_sequences() * std::max<int64_t>(problem.heads / layout.pack, 1);
  }

  int most_splits() const { return most_splits_; }

  double cycles(int splits) const {
    constexpr double kUneven = 0.8;  // tiles of so many lengths even out the SMs by themselves
    const int64_t full_waves = tiles_ / workers_, rest = tiles_ % workers_;
    if (full_waves > 0 && mean_ < kUneven * longest_)
      return std::max(longest_, mean_ * static_cast<double>(tiles_) / workers_);
    const double whole = mean_ * static_cast<double>(full_waves);
    if (splits == 1 || rest == 0) return rest == 0 ? whole : whole + longest_;
    const auto waves = static_cast<double>(ceil_div(rest * splits, workers_));
    const double results = static_cast<double>(rest * splits) * tile_result_bytes_;
    return whole + waves * (longest_ / splits + hand_in_) + kCyclesToMerge + kCyclesPerSplit * splits +
           results / kBytesMerged;
  }

 private:
  static constexpr double kCyclesLostPerTile = 500;
  static constexpr double kCyclesToMerge = 4000;
  static constexpr double kCyclesPerSplit = 120;
  static constexpr double kBytesWrittenBySm = 32;  ///< in a cycle
  static constexpr double kBytesMerged = 4000;     ///< in a cycle, by the card

  static double step_cycles(const Config& config) {
    constexpr double kSoftmax = 760, kLoneSoftmax = 950, kBytesLoaded = 48, kOneStage = 1.4, kPairGain = 0.98;
    const abi::PrefillLayout& layout = config.layout;
    const double loading = (config.k().bytes() + config.v_bytes()) / kBytesLoaded / layout.subtiles;
    const double mmas = mma_cycles(config) * (layout.cluster == 2 ? kPairGain : 1);
    const double softmax = (layout.subtiles == 2 ? kSoftmax : kLoneSoftmax) / (layout.cluster == 2 ? kPairGain : 1);
    return std::max({mmas, softmax, loading}) * (layout.stages == 1 ? kOneStage : 1);
  }

  static int64_t steps_of(const Sequence& sequence, int64_t first, int64_t positions) {
    if (first >= sequence.sq) return 1;
    const int64_t end = sequence.visible_keys(std::min(first + positions, sequence.sq) - 1);
    return std::max<int64_t>(ceil_div(end, abi::kUmmaKeys) - sequence.first_visible_key(first) / abi::kUmmaKeys, 1);
  }

  struct Listed {
    double share = 1;        ///< of the steps that the other masks leave
    int64_t most_steps = 0;  ///< of one tile
  };

  /// What a pair mask leaves, judged by a few tiles. A tall tile takes every KV tile that any of its
  /// rows sees, so a sparse mask favours short ones.
  static Listed sample_lists(const Problem& problem, const abi::PrefillLayout& layout) {
    using abi::TileList;
    constexpr int64_t kSamples = 8, kMostSubtiles = 4;
    if (!problem.has_pair_mask()) return {};
    const auto rules = PairRules::of(problem);
    const int64_t batch = std::ranges::max_element(problem.q_lens) - problem.q_lens.begin();  // 0 in an even batch
    const Sequence sequence = problem.sequence(batch);
    const KeyRange heads{0, std::min<int64_t>(layout.pack, problem.heads)};
    // Every layout is judged by the same queries: runs as long as the tallest tile.
    const int64_t tiles = ceil_div(problem.sq, layout.tile_positions());
    const int64_t run_tiles = kMostSubtiles / (layout.subtiles * layout.cluster);
    const int64_t runs_apart = ceil_div(ceil_div(tiles, run_tiles), kSamples);
    const int64_t positions = layout.tile_positions() / layout.subtiles;
    int64_t listed = 0, all = 0, most_steps = 0;
    for (int64_t tile = 0; tile < tiles; ++tile) {
      if (tile / run_tiles % runs_apart != runs_apart / 2) continue;
      const TableRow list = tile_list(problem, *rules, layout, first_mapped_key(problem), batch, heads, tile);
      const auto words = [&](int first) { return std::span(list).subspan(first, layout.cluster); };
      int64_t steps = std::max(std::ranges::max(words(TileList::kEnds)), 1U);
      if (layout.subtiles == 2)
        steps += std::max(list[TileList::kCount] - std::ranges::min(words(TileList::kSkips + layout.cluster)), 1U);
      listed += steps;
      most_steps = std::max(most_steps, steps);
      for (int subtile = 0; subtile < layout.subtiles; ++subtile)
        all += steps_of(sequence, (tile * layout.subtiles + subtile) * positions, positions);
    }
    return {static_cast<double>(listed) / static_cast<double>(all), most_steps};
  }

  int workers_;
  double tile_result_bytes_;
  double hand_in_;
  int64_t tiles_ = 0;
  int most_splits_ = 1;
  double mean_ = 0;
  double longest_ = 0;
};

}  // namespace

int sm100_prefill_pack(const Problem& problem) { return static_cast<int>(std::gcd(problem.group(), int64_t{16})); }

Sm100PrefillChoice choose_sm100_prefill(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  const int largest_cluster = tuned(requested, "sms", device.sm_count) > 1 ? 2 : 1;
  Sm100PrefillChoice best{};
  std::pair best_rank(true, std::numeric_limits<double>::infinity());
  for (int subtiles = tuned(requested, "tile_m", abi::kUmmaRows) / abi::kUmmaRows;
       subtiles <= tuned(requested, "tile_m", int64_t{2} * abi::kUmmaRows) / abi::kUmmaRows; ++subtiles) {
    for (int cluster = tuned(requested, "cluster", 1); cluster <= tuned(requested, "cluster", largest_cluster);
         ++cluster) {
      const Config config = fill_config(problem, requested, device, subtiles, cluster);
      const CostModel model(problem, config, prefill_workers(config.layout, requested, device));
      for (int splits = tuned(requested, "splits", 1); splits <= tuned(requested, "splits", model.most_splits());
           ++splits) {
        const std::pair rank(!fits(config, device), model.cycles(splits));
        if (rank >= best_rank) continue;
        best = {config, splits};
        best_rank = rank;
      }
    }
  }
  best.config.layout.has_splits = best.splits > 1;
  return best;
}

}  // namespace fmha
