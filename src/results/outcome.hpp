#pragma once

#include "device/device.hpp"
#include "results/record.hpp"

namespace fmha {

/// Gives a passing result the counters and findings of a launch, and the status that they call for.
void record_outcome(Outcome outcome, Result& result);

}  // namespace fmha
