#pragma once

#include <span>

#include "check/trial.hpp"
#include "run/job/bench.hpp"

namespace fmha {

/// Runs each contestant on the trial's inputs, which are in `bench.inputs`, and records the verdicts.
/// The first trial of a job also launches each one again, to see that it repeats itself.
void run_trial(Bench& bench, Trial& trial, bool is_first, std::span<Contestant* const> contestants);

/// Whether `bench.outputs` are right. Nothing is recorded.
bool outputs_pass(Bench& bench, Trial& trial, const Contestant& contestant);

/// Records the verdict on `bench.outputs`, and dumps the tensors if that was asked for.
void judge_outputs(Bench& bench, Trial& trial, Contestant& contestant);

}  // namespace fmha
