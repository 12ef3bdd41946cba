#pragma once

#include "run/attention/bench.hpp"

namespace fmha {

/// Launches a checked case once more, on the inputs that best show what is wrong with it, and follows its MMAs.
/// It changes nothing of the result but the explanation. The device must be a simulator.
void explain_case(Bench& bench, CaseRun& run);

}  // namespace fmha
