#pragma once

#include <span>

#include "run/attention/bench.hpp"

namespace fmha {

/// Runs each case on the checker's inputs as they now are, and records the verdicts. On the first inputs of a group
/// each is also launched again, to see that it repeats itself and that it tolerates what earlier calls left behind.
void check_cases(Bench& bench, bool is_first, std::span<CaseRun* const> runs, CallHistory& history);

/// Records the verdict on the checker's outputs, and dumps the tensors if that was asked for.
void judge_outputs(Bench& bench, CaseRun& run);

}  // namespace fmha
