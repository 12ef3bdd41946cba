#pragma once

#include <functional>

#include "candidates/candidate.hpp"
#include "gpu/timer.hpp"
#include "run/attention/history.hpp"
#include "run/options.hpp"
#include "worker/runner.hpp"

namespace fmha {

using Timer = std::function<decltype(time_calls)>;

/// Checks each case of one problem, then times those that passed. The result is that of a GroupRunner.
bool run_group(const CaseGroup& group, const Candidates& candidates, const RunOptions& options, Device& device,
               const GroupEvents& events, CallHistory& history, const Timer& timer = time_calls);

/// Runs attention cases on this device.
GroupRunner attention_runner(std::shared_ptr<Device> device, const Candidates& candidates, const RunOptions& options);

}  // namespace fmha
