#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "results/report.hpp"
#include "run/batch.hpp"

namespace fmha {

/// Keeps the entrants whose id matches one of these globs, or holds one as a part. With none, all stay.
void filter(std::vector<Batch>& batches, const std::vector<std::string>& patterns);

/// Numbers the entrants of the whole sweep, then keeps every `shards`-th batch. Shards count from 1. A batch is never
/// divided, so that a kernel and its peer are timed on one card.
Coverage take_shard(std::vector<Batch>& batches, int64_t shard, int64_t shards);

/// The first of these results that no batch has. Null if there is none.
const Result* first_stranger(const std::vector<Result>& results, const std::vector<Batch>& batches);

/// Takes the entrants that `earlier` has out of the batches, and returns those results. Where a timed batch is only
/// partly there, its passes run again: entrants are compared with each other, so they are timed together.
std::vector<Result> take_finished(std::vector<Batch>& batches, const std::vector<Result>& earlier);

/// Takes out, and returns, the entrants that are known not to run.
std::vector<Result> take_unsupported(std::vector<Batch>& batches);

}  // namespace fmha
