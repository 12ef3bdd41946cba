#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "results/case.hpp"
#include "results/report.hpp"

namespace fmha {

/// Keeps the cases whose id matches one of these globs, or holds one as a part. With none, all stay.
void filter(std::vector<CaseGroup>& groups, const std::vector<std::string>& patterns);

/// Numbers the cases of the whole sweep, then keeps every `shards`-th group. Shards count from 1. A group is never
/// divided, so that a kernel and its peer are timed on one card.
Coverage take_shard(std::vector<CaseGroup>& groups, int64_t shard, int64_t shards);

/// The first of these results that no group has. Null if there is none.
const Result* first_stranger(const std::vector<Result>& results, const std::vector<CaseGroup>& groups);

/// Takes the cases that `earlier` has out of the groups, and returns those results. Where a timed group is only
/// partly there, its passes run again: cases are compared with each other, so they are timed together.
/// An `error` runs again too, since the machine may have caused it.
std::vector<Result> take_finished(std::vector<CaseGroup>& groups, const std::vector<Result>& earlier);

/// Takes out, and returns, the cases that are known not to run.
std::vector<Result> take_unsupported(std::vector<CaseGroup>& groups, const std::string& device);

}  // namespace fmha
