#pragma once

#include "device/device.hpp"
#include "results/record.hpp"

namespace fmha {

/// Gives a passing result the counters and findings of a launch, and the status that they call for.
void record_outcome(Outcome outcome, Result& result);

/// Only the prediction, or a note on why there is none.
void record_prediction(Outcome& outcome, Result& result);

/// For a result of --predict-only that would otherwise pass.
void leave_unchecked(Result& result);

}  // namespace fmha
