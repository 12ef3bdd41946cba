#pragma once

#include <algorithm>
#include <cstdint>

#include "problem/problem.hpp"

// A Sequence knows only its mask. Where queries have lists, these divide the keys that the mask allows into those
// that a row sees anyway and those that the tool's own lists are drawn from.

namespace fmha {

/// The entry of a list that names no key.
inline constexpr int32_t kNoKey = -1;

/// The keys that a row sees without their being listed.
inline KeyRange unindexed_keys(const Problem& problem, const Sequence& sequence, int64_t row) {
  return problem.has_topk() && !problem.window ? KeyRange{} : sequence.keys_of(row);
}

/// A row's list is drawn from the keys before this one.
inline int64_t indexable_keys(const Sequence& sequence, int64_t row) {
  return sequence.window ? sequence.first_visible_key(row) : sequence.visible_keys(row);
}

/// The keys that a full list names.
inline int64_t indexed_keys(const Problem& problem, const Sequence& sequence, int64_t row) {
  return std::min(problem.topk, indexable_keys(sequence, row));
}

/// No row sees more distinct keys than this.
inline int64_t longest_row(const Problem& problem) {
  return std::min(problem.sk, problem.has_topk() ? problem.topk + problem.window.value_or(0) : problem.widest_range()) +
         std::min(problem.extra_sk, problem.extra_topk);
}

/// What all the queries of a sequence see, for one head.
struct Attended {
  int64_t pairs = 0;       ///< of a query and a key
  int64_t keys = 0;        ///< that are in some pair; for several random lists, the number to expect
  int64_t extra_keys = 0;  ///< the same, of the second cache
};

/// Lists are taken to be full.
Attended attended_in(const Problem& problem, const Sequence& sequence);

}  // namespace fmha
