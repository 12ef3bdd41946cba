#pragma once

#include <span>

#include "gpu/gpu.hpp"
#include "run/attention/bench.hpp"

namespace fmha {

/// Leaves a case with the fastest of its alternatives, by a brief timing on the inputs that the device holds.
void choose_fastest(Bench& bench, Gpu& gpu, CaseRun& run);

/// Times the cases in turn, on N(0,1) data or the loaded inputs, and judges what the timed launches wrote.
void time_cases(Bench& bench, Gpu& gpu, std::span<CaseRun* const> runs);

}  // namespace fmha
