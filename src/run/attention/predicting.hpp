#pragma once

#include "run/attention/bench.hpp"

namespace fmha {

/// Gives the case a prediction, from a launch of its own that computes nothing right. `warms_up` is for a kernel that
/// has not run yet, and whose first call may launch more than the later ones, as an autotuner does.
void predict_case(Bench& bench, CaseRun& run, bool warms_up);

}  // namespace fmha
