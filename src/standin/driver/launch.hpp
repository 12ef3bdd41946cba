#pragma once

#include "device/plan.hpp"
#include "standin/driver/stream.hpp"

namespace fmha::driver {

LaunchShape shape_of(const CUlaunchConfig& config);

/// Checks a launch and copies its arguments, which come as `cuLaunchKernel` takes them. The work runs it, and reports
/// it to `fmha-bench exec`. A launch that is refused is reported too.
Task launch_task(Card& card, const void* kernel, const CUlaunchConfig& config, void** arguments, void** extra);

}  // namespace fmha::driver
