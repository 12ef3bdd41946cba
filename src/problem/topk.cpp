#include "problem/topk.hpp"

#include <cmath>

namespace fmha {

Attended attended_in(const Problem& problem, const Sequence& sequence) {
  Attended attended;
  if (!problem.has_topk() || problem.window) attended = {sequence.visible_pairs(), sequence.seen_keys().size()};
  if (!problem.has_topk()) return attended;

  // Going back from the last row, each step passes keys that only the later rows can list.
  const int64_t first_windowed = problem.window ? sequence.seen_keys().begin : sequence.sk;
  const auto reach = [&](int64_t row) { return row < 0 ? 0 : std::min(indexable_keys(sequence, row), first_windowed); };
  double chance_unindexed = 1;
  double expected_keys = 0;
  for (int64_t row = sequence.sq - 1; row >= 0 && indexable_keys(sequence, row) > 0; --row) {
    const int64_t listed = indexed_keys(problem, sequence, row);
    attended.pairs += listed;
    chance_unindexed *= 1 - static_cast<double>(listed) / static_cast<double>(indexable_keys(sequence, row));
    expected_keys += (1 - chance_unindexed) * static_cast<double>(reach(row) - reach(row - 1));
  }
  attended.keys += std::llround(expected_keys);
  if (!problem.has_extra_cache()) return attended;

  const int64_t listed = std::min(problem.extra_topk, problem.extra_sk);
  const auto keys = static_cast<double>(problem.extra_sk);
  attended.pairs += sequence.sq * listed;
  attended.extra_keys = std::llround(keys * (1 - std::pow(1 - static_cast<double>(listed) / keys, sequence.sq)));
  return attended;
}

}  // namespace fmha
