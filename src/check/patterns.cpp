#include "check/patterns.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <initializer_list>

#include "check/bounds.hpp"
#include "check/classic.hpp"
#include "check/for_each_row.hpp"
#include "check/indices.hpp"
#include "check/mx_blocks.hpp"
#include "check/packing.hpp"
#include "core/error.hpp"
#include "core/math.hpp"
#include "core/number_format.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "problem/pair_rules.hpp"

namespace fmha {
namespace {

struct Description {
  std::string_view name;
  std::string_view summary;
};

constexpr auto kDescriptions = std::to_array<Description>({
    {"gauss", "N(0,1): layouts, and a bias in rounding"},
    {"rising", "logits that grow by 16 from the first key to the last: rescaling, and merging splits"},
    {"falling", "the same backwards, for a kernel that starts at the last tile"},
    {"offset", "every logit near -121: no maximum, an unmasked tail, a wrong scale"},
    {"needles", "each row looks at the keys on both sides of its mask's edge and of a tile's"},
    {"comb", "each tile of 64 keys shows in its own column of O: any one tile, from every row"},
    {"cliff", "logits that jump by 121: the rescale of a kernel that seldom needs one"},
    {"classic", "the bland inputs of older tests, from srand(42); they hide most faults"},
    {"flat", "Q = 0 and V = 1: an accumulator of few bits stops growing on a long row"},
    {"huge", "for fp16: q.k and the sum of P V pass 65504, though the logits' spread and O do not"},
});

constexpr double kQuietDeviation = 0.25;  // of the noise around needles and teeth
constexpr double kRampQuery = 4;          // times the keys' -2 to 2: the logits move by 16
constexpr double kOffset = 11;
constexpr double kHugeRoot = 272;     // its square is past fp16's largest number
constexpr double kHugeValue = 32768;  // so is the sum of two of these
constexpr double kHugeDeviation = 2048;
constexpr int64_t kCliffKeys = 16;  // so that the high keys share a tile of any size
constexpr int64_t kMinKeysForPeak = 384;
constexpr int64_t kTileEdgeKeys = 64;
constexpr int64_t kToothStep = 37;  // moves the tooth about from tile to tile
constexpr int64_t kPatternRowsPerChunk = 1 << 14;

bool is_optional(Pattern pattern) { return pattern == Pattern::kClassic || pattern == Pattern::kFlat; }

bool is_quiet(Pattern pattern) { return pattern == Pattern::kNeedles || pattern == Pattern::kComb; }

double logit_scale(const Problem& problem) { return problem.softmax_scale() * pattern_scales(problem).of_logits(); }

/// A query and a key that both hold this in one column gain a logit of 1. The limits keep every pattern inside fp16.
double unit_of(const Problem& problem) {
  return std::clamp(1 / std::sqrt(std::abs(logit_scale(problem))), 0x1p-6, 0x1p8);
}

/// The same, for a key that outweighs all the others together by e^4.
double peak_of(const Problem& problem) { return unit_of(problem) * std::sqrt(std::log(problem.all_keys()) + 4); }

void set_column(Tensor& tensor, int64_t column, double value) {
  for_each_row(tensor, [&](int64_t, int64_t, TensorRow row) { row.set(column, value); });
}

/// The keys that a sequence's queries may see, whatever their lists.
KeyRange keys_in_reach(const Problem& problem, int64_t batch) {
  const KeyRange seen = problem.sequence(batch).seen_keys();
  return {problem.has_topk() ? 0 : seen.begin, problem.has_extra_cache() ? problem.all_keys() : seen.end};
}

void place_ramp(const Problem& problem, Tensor& k) {
  const double unit = unit_of(problem);
  for_each_row(k, [&](int64_t batch, int64_t key, TensorRow row) {
    const KeyRange seen = keys_in_reach(problem, batch);
    const double along = static_cast<double>(key - seen.begin) / static_cast<double>(std::max<int64_t>(seen.size(), 1));
    row.set(0, unit * (4 * std::clamp(along, 0.0, 1.0) - 2));
  });
}

void place_cliffs(const Problem& problem, Tensor& k) {
  const double height = kOffset * unit_of(problem);
  for_each_row(k, [&](int64_t batch, int64_t key, TensorRow row) {
    const KeyRange seen = keys_in_reach(problem, batch);
    // A list thins the keys out.
    const int64_t run_keys =
        kCliffKeys *
        (problem.has_topk() ? ceil_div(problem.sequence(batch).sk + problem.extra_sk + 1, 2 * problem.all_topk()) : 1);
    const int64_t first_run = seen.begin / run_keys;
    const int64_t last_run = (seen.end - 1) / run_keys;
    // Where there is a middle tile, a peak in it is a climb from either end, even for a single query.
    const int64_t peak_run = seen.size() >= kMinKeysForPeak ? (first_run + last_run) / 2 : -1;
    const int64_t run = key / run_keys;
    row.set(0, run == peak_run ? 2 * height : run == last_run ? height : run == first_run ? -height : 0);
  });
}

void place_needles(const Problem& problem, Random random, std::span<const Seeker> seekers, Tensor& k) {
  const double peak = peak_of(problem);
  for (const Seeker& seeker : seekers) {
    for (int64_t head = 0; head < k.shape()[2]; ++head) {
      const auto place = [&](std::initializer_list<int64_t> keys) {
        for (const int64_t key : keys)
          if (key >= 0 && key < problem.all_keys()) k.row(k.row_index(seeker.batch, key, head)).set(seeker.axis, peak);
      };
      const int64_t edge = random.below(problem.all_keys() / kTileEdgeKeys + 1) * kTileEdgeKeys;
      place({seeker.keys.begin - 1, seeker.keys.begin, seeker.keys.end - 1, seeker.keys.end, edge - 1, edge});

      // The two ends of the list, each with the key beside it.
      const auto is_key = [](int32_t key) { return key != kNoKey; };
      const auto first = std::ranges::find_if(seeker.list, is_key);
      if (first == seeker.list.end()) continue;
      const int32_t last = *std::find_if(seeker.list.rbegin(), seeker.list.rend(), is_key);
      place({*first - 1, *first, last, last + 1});
    }
  }
}

/// A place in the row's range where its mask changes, as an empty range; or the whole range if none is near.
KeyRange edge_of_mask(const Problem& problem, const PairRules& rules, const RowId& row, Random random) {
  constexpr int64_t kSearchedKeys = 256;
  const KeyRange range = keys_of(row, problem);
  if (range.size() == 0) return range;
  const auto shows = [&](int64_t key) { return rules.shows({row.batch, row.head, row.token, key}); };
  const int64_t start = range.begin + random.below(range.size());
  const bool first = shows(start);
  for (int64_t key = start + 1; key < std::min(start + kSearchedKeys, range.end); ++key)
    if (shows(key) != first) return {key, key};
  return range;
}

/// Where V is a part of K, the column that draws the queries is the last, and shows no tile.
int64_t comb_axis(const Problem& problem) { return problem.shared_kv ? problem.hd - 1 : 0; }

void place_comb(const Problem& problem, Inputs& inputs) {
  const double peak = peak_of(problem);
  const int64_t columns = problem.shared_kv ? std::clamp<int64_t>(problem.hd - 1, 1, problem.hdv) : problem.hdv;
  const auto is_tooth = [&](int64_t key) { return key == tooth_of_tile(problem, key / kCombTileKeys); };
  for_each_row(problem.shared_kv ? inputs.k : inputs.v, [&](int64_t, int64_t key, TensorRow row) {
    const int64_t tile = key / kCombTileKeys;
    std::ranges::fill(row.bytes().first(problem.hdv * element_bytes(inputs.v.dtype())), std::byte{0});
    if (is_tooth(key)) row.set(tile % columns, tile / columns % 2 == 0 ? 1 : -1);
  });
  for_each_row(inputs.k, [&](int64_t, int64_t key, TensorRow row) {
    if (is_tooth(key)) row.set(comb_axis(problem), peak);
  });
}

/// A backward pass's comb keeps one column of each row, so that a column of dQ or dK stands for only a few tiles.
void keep_one_column(Tensor& tensor, int64_t tokens_per_column, const Random& random) {
  fill_normal(tensor, 2, random);
  const int bytes = element_bytes(tensor.dtype());
  for_each_row(tensor, [&](int64_t, int64_t token, TensorRow row) {
    const int64_t kept = token / tokens_per_column % tensor.columns() * bytes;
    std::ranges::fill(row.bytes().first(kept), std::byte{0});
    std::ranges::fill(row.bytes().subspan(kept + bytes), std::byte{0});
  });
}

void place_huge_values(const Problem& problem, Inputs& inputs) {
  set_column(inputs.k, problem.hd - 1, kHugeRoot);
  if (problem.shared_kv || problem.has_scales()) return;  // V would change the logits, or cannot hold such values
  for_each_row(inputs.v, [&](int64_t, int64_t, TensorRow row) {
    const int bytes = element_bytes(inputs.v.dtype());
    for (int64_t column = 0; column < problem.hdv; ++column) {
      float noise = 0;
      decode(&row.bytes()[column * bytes], inputs.v.dtype(), std::span(&noise, 1));
      row.set(column, kHugeValue + kHugeDeviation * noise);
    }
  });
}

void fill_with(Tensor& tensor, double value) {
  for_each_row(tensor, [&](int64_t, int64_t, TensorRow row) {
    for (int64_t column = 0; column < tensor.columns(); ++column) row.set(column, value);
  });
}

}  // namespace

int64_t tooth_of_tile(const Problem& problem, int64_t tile) {
  const int64_t first = tile * kCombTileKeys;
  return first + tile * kToothStep % std::min(kCombTileKeys, problem.all_keys() - first);
}

Scales pattern_scales(const Problem& problem) {
  if (!problem.has_scales()) return {};
  constexpr Scales kScales{.q = 0.71F, .k = 1.23F, .v = 1.57F};
  return {.q = problem.dtype == DType::kFp8 ? kScales.q : 1,
          .k = kScales.k,
          .v = problem.shared_kv ? kScales.k : kScales.v};
}

std::string_view name_of(Pattern pattern) { return kDescriptions.at(static_cast<size_t>(pattern)).name; }

std::string_view summary_of(Pattern pattern) { return kDescriptions.at(static_cast<size_t>(pattern)).summary; }

std::vector<std::string> pattern_names() {
  std::vector<std::string> names(kDescriptions.size());
  std::ranges::transform(kDescriptions, names.begin(), &Description::name);
  return names;
}

std::vector<Pattern> patterns_named(const std::vector<std::string>& names) {
  std::vector<Pattern> patterns;
  for (const std::string& name : names.empty() ? pattern_names() : names) {
    const auto* found = std::ranges::find(kDescriptions, name, &Description::name);
    if (found == kDescriptions.end())
      throw InputError("there is no input pattern '{}': {}", printable(name), suggest(name, pattern_names()));
    const auto pattern = static_cast<Pattern>(found - kDescriptions.begin());
    if (std::ranges::count(patterns, pattern) == 0) patterns.push_back(pattern);
  }
  if (names.empty()) std::erase_if(patterns, is_optional);
  return patterns;
}

std::vector<Pattern> patterns_for(const Problem& problem, const std::vector<std::string>& names) {
  // Under a larger scale, fp32 itself cannot tell such logits apart.
  constexpr double kMaxScaleForHuge = 1;
  std::vector<Pattern> patterns = patterns_named(names);
  if (names.empty() && (problem.dtype != DType::kFp16 || std::abs(logit_scale(problem)) > kMaxScaleForHuge))
    std::erase(patterns, Pattern::kHuge);
  // The LSE is given, so a backward pass has no maximum to follow. Gradients of the huge values would overflow.
  if (names.empty() && problem.is_backward())
    patterns = {Pattern::kGauss, Pattern::kOffset, Pattern::kNeedles, Pattern::kComb};
  if (problem.is_backward() && patterns.size() == kDescriptions.size()) std::erase(patterns, Pattern::kHuge);
  return patterns;
}

void fill_queries(Pattern pattern, const Problem& problem, const Random& random, Tensor& q) {
  if (pattern == Pattern::kComb && problem.is_backward()) return keep_one_column(q, 1, random.fork('q'));
  fill_normal(q, is_quiet(pattern) ? kQuietDeviation : 1, random.fork('q'));
  const double unit = unit_of(problem);
  const double peak = peak_of(problem);
  switch (pattern) {
    case Pattern::kRising: set_column(q, 0, kRampQuery * unit); break;
    case Pattern::kFalling: set_column(q, 0, -kRampQuery * unit); break;
    case Pattern::kOffset: set_column(q, problem.hd - 1, kOffset * unit); break;
    case Pattern::kHuge: set_column(q, problem.hd - 1, kHugeRoot); break;
    case Pattern::kComb: set_column(q, comb_axis(problem), peak); break;
    case Pattern::kFlat: std::ranges::fill(q.bytes(), std::byte{0}); break;
    case Pattern::kCliff:  // the last query climbs, the one before it descends, and so on
      for_each_row(q, [&](int64_t, int64_t token, TensorRow row) {
        row.set(0, ((q.shape()[1] - token) % 2 == 1 ? kOffset : -kOffset) * unit);
      });
      break;
    case Pattern::kNeedles:
      for_each_row(q, [&](int64_t, int64_t token, TensorRow row) { row.set(token % problem.hd, peak); });
      break;
    case Pattern::kGauss:
    case Pattern::kClassic: break;
  }
}

void fill_keys(Pattern pattern, const Problem& problem, const Random& random, std::span<const Seeker> seekers,
               Inputs& inputs) {
  if (pattern == Pattern::kComb && problem.is_backward()) {
    keep_one_column(inputs.k, kCombTileKeys, random.fork('k'));
    return fill_normal(inputs.v, 1, random.fork('v'));
  }
  fill_normal(inputs.k, is_quiet(pattern) ? kQuietDeviation : 1, random.fork('k'));
  if (pattern != Pattern::kComb && !problem.shared_kv) fill_normal(inputs.v, 1, random.fork('v'));
  switch (pattern) {
    case Pattern::kRising:
    case Pattern::kFalling: place_ramp(problem, inputs.k); break;
    case Pattern::kOffset: set_column(inputs.k, problem.hd - 1, -kOffset * unit_of(problem)); break;
    case Pattern::kNeedles: place_needles(problem, random.fork('n'), seekers, inputs.k); break;
    case Pattern::kComb: place_comb(problem, inputs); break;
    case Pattern::kHuge: place_huge_values(problem, inputs); break;
    case Pattern::kCliff: place_cliffs(problem, inputs.k); break;
    case Pattern::kFlat: fill_with(problem.shared_kv ? inputs.k : inputs.v, 1); break;
    case Pattern::kGauss:
    case Pattern::kClassic: break;
  }
  pack_keys(problem, random.fork('c'), inputs);
  share_values(problem, inputs);
}

void fill_sinks(Pattern pattern, const Problem& problem, const Random& random, Tensor& sinks) {
  // A sink matters only if it is near the row's LSE.
  constexpr int64_t kSteps = 1000;
  const auto height = static_cast<float>(kOffset * unit_of(problem));
  const double step = logit_scale(problem) * round_to(height, problem.dtype) * round_to(height, problem.kv_dtype());
  const double level = pattern == Pattern::kOffset ? -step : pattern == Pattern::kCliff ? step : 0;
  const double span = std::log(longest_row(problem)) + 1;
  Random draws = random.fork('z');
  for (int64_t head = 0; head < sinks.columns(); ++head)
    sinks.row(0).set(head,
                     capped(problem, level) + span * (1 - 0.4 * static_cast<double>(draws.below(kSteps)) / kSteps));
}

void fill_pattern(Pattern pattern, const Problem& problem, const Random& random, Inputs& inputs) {
  if (inputs.sinks) fill_sinks(pattern, problem, random, *inputs.sinks);
  inputs.scales = pattern_scales(problem);
  fill_indices(pattern, problem, random, inputs);
  if (pattern == Pattern::kClassic) {
    fill_classic(problem, inputs);
    pack_keys(problem, random.fork('c'), inputs);
    share_values(problem, inputs);
    return quantise_mx(MxScaling::kRandom, random.fork('m'), inputs);
  }
  std::vector<Seeker> seekers;
  for (int64_t batch = 0; batch < problem.batch && pattern == Pattern::kNeedles; ++batch) {
    for (int64_t token = 0; token < problem.sequence(batch).sq; ++token) {
      const RowId row{batch, token, token % problem.heads};
      const KeyRange keys = problem.has_pair_mask() ? edge_of_mask(problem, *inputs.rules, row,
                                                                   random.fork('e').fork(index_of(row, problem)))
                                                    : keys_of(row, problem);
      seekers.push_back({batch, keys, token % problem.hd, inputs.indices_of(row)});
    }
  }
  fill_queries(pattern, problem, random, inputs.q);
  fill_keys(pattern, problem, random, seekers, inputs);
  quantise_mx(MxScaling::kRandom, random.fork('m'), inputs);
}

void share_values(const Problem& problem, Inputs& inputs) {
  if (!problem.shared_kv) return;
  parallel_chunks(inputs.v.rows(), kPatternRowsPerChunk, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const std::span<std::byte> to = inputs.v.row(row).bytes();
      std::memcpy(to.data(), inputs.k.row_bytes(row).data(), to.size());
    }
  });
}

}  // namespace fmha
