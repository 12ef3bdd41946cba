#include "candidates/builtin/unit_line.hpp"

#include <algorithm>

#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/decode_plan.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

/// Rough times of sm100-decode, in cycles, from the timing model of a B200. They only rank the cuts.
class CutCosts {
 public:
  CutCosts(const UnitLine& line, const abi::Sm100DecodeConfig& config) : line_(&line), config_(&config) {
    // An SM alone can read twice as much. But the model does not know what the SMs of one GPC share.
    constexpr double kCardBytes = 3970, kSmBytes = 40;
    constexpr double kTileCycles = 250, kRowCycles = 10, kWidenedValues = 80;
    const double bytes = config.loaded_bytes();
    const double widened = config.widens() ? config.tile_n * (config.operands.hd + config.operands.hdv) : 0;
    tile_cycles_ = std::max(bytes / kSmBytes, kTileCycles + kRowCycles * config.tile_m + widened / kWidenedValues);
    read_cycles_ = bytes / kCardBytes;
  }

  double of(const LineCut& cut) const {
    constexpr double kClusterCycles = 500, kTicketCycles = 1400, kLoadCycles = 900;
    // Splits of unequal length end in a stretch that fewer SMs read.
    const int64_t tiles = cut.splits > 0 ? line_->units() * cut.splits * cut.cta_tiles : line_->tiles();
    double cycles =
        std::max(static_cast<double>(tiles) * read_cycles_, static_cast<double>(cut.cta_tiles) * tile_cycles_);
    if (cut.cluster > 1) cycles += kClusterCycles;
    const bool splits_units = cut.splits > 0 ? cut.splits > cut.cluster : cut.cta_tiles % line_->longest_unit() != 0;
    if (!splits_units) return cycles;
    const int pieces = ceil_div(config_->tile_m, cut.cluster) * config_->o_columns() / abi::kPieceColumns;
    const int64_t parts = ceil_div(line_->longest_unit(), cut.cta_tiles * cut.cluster);
    abi::Sm100DecodeConfig config = *config_;
    config.has_storer = wants_storer(cut);
    const int64_t turns = ceil_div(pieces, config.merge_threads());
    return cycles + kTicketCycles +
           kLoadCycles * static_cast<double>(turns * ceil_div(parts, config.merge_batch() * config.merge_lanes()));
  }

 private:
  const UnitLine* line_;
  const abi::Sm100DecodeConfig* config_;
  double tile_cycles_;  ///< that an SM takes for a KV tile
  double read_cycles_;  ///< and the memory
};

/// A cluster lies in one GPC. Those of a B200 have at least 16 SMs on which all clusters of a size can be placed.
int64_t clusters_on(int sms, int cluster) {
  constexpr int kGpcSms = 18, kUsableSms = 16;
  return cluster <= 2 ? sms / cluster : sms / kGpcSms * (kUsableSms / cluster);
}

int64_t longest_list(const PairTable& lists, int64_t first_batch, int64_t batches) {
  abi::u32 longest = 0;
  for (int64_t batch = first_batch; batch < first_batch + batches; ++batch)
    for (const TableRow& list : lists.rows(batch)) longest = std::max(longest, list[abi::TileList::kCount]);
  return longest;
}

}  // namespace

PairTable unit_lists(const Problem& problem, const abi::Sm100DecodeConfig& config, int64_t first_key) {
  const auto list_of = [&](const PairRules& rules, int64_t batch, KeyRange heads, int64_t tile) {
    const KeyRange keys{first_key, problem.sequence(batch).seen_keys().end};
    return tile_list(rules, {batch, heads, queries_of_rows(problem, tile, config.tile_m), keys}, config.tile_n);
  };
  return {problem, problem.group(), ceil_div(problem.sq * problem.group(), config.tile_m), list_of};
}

UnitLine::UnitLine(const Problem& problem, const abi::Sm100DecodeConfig& config, int64_t first_key,
                   const PairTable& lists, int multiple) {
  const int64_t alike = problem.batch / problem.distinct_sequences();
  for (int batch = 0; batch < problem.distinct_sequences(); ++batch) {
    const Sequence sequence = problem.sequence(batch);
    if (sequence.sq == 0) continue;
    const int64_t keys = readable_keys(problem, sequence) - first_key;
    int64_t seen = config.operands.aligned_key(static_cast<int>(sequence.first_visible_key(0) - first_key));
    if (problem.is_paged()) seen -= seen % config.box_rows;
    const int64_t kv_tiles =
        lists.is_empty() ? ceil_div(keys - seen, config.tile_n) : longest_list(lists, batch, alike);
    const int64_t unit_tiles = round_up(std::max<int64_t>(kv_tiles, 1), multiple);
    const int64_t row_tiles = ceil_div(sequence.sq * problem.group(), config.tile_m);
    const int64_t units = alike * problem.kv_heads * row_tiles;
    runs_.push_back({.queries = static_cast<int>(sequence.sq),
                     .keys = static_cast<int>(keys),
                     .diagonal = static_cast<int>(sequence.diagonal - first_key),
                     .batch = batch,
                     .unit_tiles = abi::Divisor::of(static_cast<int>(unit_tiles)),
                     .begin = static_cast<int>(tiles_),
                     .row_tiles = abi::Divisor::of(static_cast<int>(row_tiles)),
                     .end = static_cast<int>(tiles_ + units * unit_tiles)});
    tiles_ += units * unit_tiles;
    units_ += units;
    longest_unit_ = std::max(longest_unit_, unit_tiles);
  }
}

std::vector<abi::Stretch> UnitLine::equal_stretches(int64_t cta_tiles) const {
  std::vector<int> begins;
  for (int64_t begin = 0; begin < tiles_; begin += cta_tiles) begins.push_back(static_cast<int>(begin));
  return stretches_from(begins);
}

std::vector<abi::Stretch> UnitLine::balanced_stretches(int ctas, int64_t min_unit_tiles) const {
  const auto unit_cost = [&](const abi::UnitRun& run) {
    return std::max<int64_t>(run.unit_tiles.value, min_unit_tiles);
  };
  const auto run_cost = [&](const abi::UnitRun& run) {
    return (run.end - run.begin) / run.unit_tiles.value * unit_cost(run);
  };
  int64_t total = 0;
  for (const abi::UnitRun& run : runs_) total += run_cost(run);

  std::vector<int> begins;
  auto run = runs_.begin();
  int64_t before_run = 0;
  for (int cta = 0; cta < ctas; ++cta) {
    const int64_t cost = total * cta / ctas;
    while (before_run + run_cost(*run) <= cost) before_run += run_cost(*run++);
    const int64_t unit = (cost - before_run) / unit_cost(*run), in_unit = (cost - before_run) % unit_cost(*run);
    const int64_t tiles = run->unit_tiles.value;
    const auto begin = static_cast<int>(run->begin + unit * tiles + in_unit * tiles / unit_cost(*run));
    if (begins.empty() || begin > begins.back()) begins.push_back(begin);
  }
  return stretches_from(begins);
}

std::vector<abi::Stretch> UnitLine::stretches_from(const std::vector<int>& begins) const {
  const auto run_of = [&](int tile) { return std::ranges::upper_bound(runs_, tile, {}, &abi::UnitRun::end); };
  const auto cta_of = [&](int tile) {
    return static_cast<int>(std::ranges::upper_bound(begins, tile) - begins.begin()) - 1;
  };
  const auto unit_begin = [&](int tile) {
    return tile - (tile - run_of(tile)->begin) % run_of(tile)->unit_tiles.value;
  };
  const auto end_of_sharers = [&](int tile) {
    return cta_of(unit_begin(tile) + run_of(tile)->unit_tiles.value - 1) + 1;
  };
  std::vector<abi::Stretch> stretches;
  for (size_t cta = 0; cta < begins.size(); ++cta) {
    const int begin = begins[cta], end = cta + 1 < begins.size() ? begins[cta + 1] : static_cast<int>(tiles_);
    stretches.push_back({.run = *run_of(begin),
                         .run_index = static_cast<int>(run_of(begin) - runs_.begin()),
                         .begin = begin,
                         .end = end,
                         .first_sharer = cta_of(unit_begin(begin)),
                         .first_unit_end = end_of_sharers(begin),
                         .last_unit_end = end_of_sharers(end - 1)});
  }
  return stretches;
}

LineCut cut_into_splits(const UnitLine& line, int splits, int cluster) {
  return {splits, cluster, ceil_div(line.longest_unit(), splits)};
}

LineCut quickest_cut(const UnitLine& line, const abi::Sm100DecodeConfig& config, int sms) {
  const LineCut even{0, 1, ceil_div(line.tiles(), sms)};
  if (config.operands.ragged) return even;

  std::vector<LineCut> cuts{{0, 1, ceil_div(line.units(), sms) * line.longest_unit()}};
  for (int cluster = 1; cluster <= kPortableCluster; ++cluster) {
    const int64_t most = std::min(clusters_on(sms, cluster) / line.units(), line.longest_unit() / cluster);
    for (int clusters = 1; clusters <= most; ++clusters)
      cuts.push_back(cut_into_splits(line, clusters * cluster, cluster));
  }
  cuts.push_back(even);
  const CutCosts costs(line, config);
  return std::ranges::min(cuts, {}, [&](const LineCut& cut) { return costs.of(cut); });
}

}  // namespace fmha
