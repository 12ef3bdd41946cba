#include "check/indices.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "core/math.hpp"
#include "core/parallel.hpp"

namespace fmha {
namespace {

enum class Gaps : uint8_t { kNone, kFirstHalf, kSecondHalf, kSprinkled, kEverywhere };

/// The last query starts here at its pattern's number and each earlier one goes a step on, so that a lone query meets
/// the gaps that suit each pattern.
constexpr std::array kGapCycle = {Gaps::kNone,      Gaps::kFirstHalf, Gaps::kSecondHalf, Gaps::kSprinkled,
                                  Gaps::kSprinkled, Gaps::kNone,      Gaps::kSprinkled,  Gaps::kEverywhere};
/// A second cache's list is empty once beside keys of the first, and once together with that.
constexpr std::array kExtraGapCycle = {Gaps::kNone,       Gaps::kSprinkled, Gaps::kEverywhere, Gaps::kFirstHalf,
                                       Gaps::kSecondHalf, Gaps::kNone,      Gaps::kSprinkled,  Gaps::kEverywhere};

constexpr int64_t kEntriesPerGap = 8;
constexpr int64_t kListsPerChunk = 64;

/// Floyd's sampling, and a shuffle.
void draw_distinct(KeyRange from, Random& random, std::span<int32_t> keys) {
  std::vector<bool> taken(from.size());
  int64_t highest = from.size() - std::ssize(keys);
  for (int32_t& key : keys) {
    const int64_t pick = random.below(highest + 1);
    const int64_t place = taken[pick] ? highest : pick;
    taken[place] = true;
    key = static_cast<int32_t>(from.begin + place);
    ++highest;
  }
  random.shuffle(keys);
}

/// Puts a tooth of its own into each block of the list, so that the comb shows every tile of that too.
void deal_teeth(const Problem& problem, KeyRange from, Random& random, std::span<int32_t> keys) {
  KeyRange teeth{from.begin / kCombTileKeys, ceil_div(from.end, kCombTileKeys)};
  if (teeth.size() > 0 && tooth_of_tile(problem, teeth.end - 1) >= from.end) --teeth.end;
  if (teeth.size() > 0 && tooth_of_tile(problem, teeth.begin) < from.begin) ++teeth.begin;
  std::vector<int32_t> blocks(std::min(teeth.size(), ceil_div(std::ssize(keys), kCombTileKeys)));
  draw_distinct(teeth, random, blocks);
  for (int64_t i = 0; i < std::ssize(blocks); ++i) {
    const int64_t first = i * kCombTileKeys;
    int32_t& place = keys[first + random.below(std::min(kCombTileKeys, std::ssize(keys) - first))];
    const auto tooth = static_cast<int32_t>(tooth_of_tile(problem, blocks[i]));
    std::ranges::replace(keys, tooth, int32_t{place});
    place = tooth;
  }
}

/// `list` starts with `count` keys. All but the last kind of gaps leave one at least.
void open_gaps(Gaps gaps, int64_t count, Random& random, std::span<int32_t> list) {
  switch (gaps) {
    case Gaps::kNone: break;
    case Gaps::kFirstHalf:
      std::ranges::rotate(list, list.begin() + count);
      std::ranges::fill(list.first(list.size() / 2), kNoKey);
      break;
    case Gaps::kSecondHalf: std::ranges::fill(list.last(list.size() / 2), kNoKey); break;
    case Gaps::kSprinkled:
      for (int64_t i = 0; i < ceil_div(count - 1, kEntriesPerGap); ++i) list[random.below(count)] = kNoKey;
      break;
    case Gaps::kEverywhere: std::ranges::fill(list, kNoKey); break;
  }
}

bool aims_at_order(Pattern pattern) {
  return pattern == Pattern::kRising || pattern == Pattern::kFalling || pattern == Pattern::kCliff;
}

void fill_list(Pattern pattern, Gaps gaps, const Problem& problem, KeyRange from, Random draws,
               std::span<int32_t> list) {
  const std::span<int32_t> keys = list.first(std::min(std::ssize(list), from.size()));
  draw_distinct(from, draws, keys);
  if (aims_at_order(pattern)) std::ranges::sort(keys);
  if (pattern == Pattern::kComb) deal_teeth(problem, from, draws, keys);
  open_gaps(gaps, std::ssize(keys), draws, list);
}

void fill(Pattern pattern, bool with_gaps, const Problem& problem, const Random& random, Inputs& inputs) {
  const int64_t queries = problem.has_topk() ? problem.batch * problem.sq : 0;
  parallel_chunks(queries, kListsPerChunk, [&](int64_t begin, int64_t end) {
    for (int64_t query = begin; query < end; ++query) {
      const RowId row{query / problem.sq, query % problem.sq};
      const std::span<int32_t> list = inputs.indices_of(row);
      std::ranges::fill(list, kNoKey);
      if (is_padding(row, problem)) continue;

      const Sequence sequence = problem.sequence(row.batch);
      const int64_t step =
          static_cast<int64_t>(pattern) + (problem.batch - 1 - row.batch) + (sequence.sq - 1 - row.token);
      const auto gaps_in = [&](const auto& cycle) { return with_gaps ? cycle[step % cycle.size()] : Gaps::kNone; };
      fill_list(pattern, gaps_in(kGapCycle), problem, {0, indexable_keys(sequence, row.token)},
                random.fork('l').fork(query), list.first(problem.topk));
      if (problem.has_extra_cache())
        fill_list(pattern, gaps_in(kExtraGapCycle), problem, {problem.sk, problem.all_keys()},
                  random.fork('x').fork(query), list.last(problem.extra_topk));
    }
  });
}

}  // namespace

void fill_indices(Pattern pattern, const Problem& problem, const Random& random, Inputs& inputs) {
  fill(pattern, pattern != Pattern::kClassic, problem, random, inputs);
}

void fill_full_indices(const Problem& problem, const Random& random, Inputs& inputs) {
  fill(Pattern::kGauss, false, problem, random, inputs);
}

}  // namespace fmha
