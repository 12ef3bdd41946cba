#pragma once

#include <functional>
#include <optional>
#include <string>

#include "results/case.hpp"
#include "results/report.hpp"

namespace fmha {

/// How a running group keeps the worker informed. Cases go by their place in the group.
struct GroupEvents {
  /// This case is about to use the device: a hang or a crash is now its fault, and the deadline starts again.
  /// With no case the group is doing host work, for which no deadline holds.
  std::function<void(std::optional<size_t> index)> running;
  /// Once for each case.
  std::function<void(size_t index, Result)> finished;
};

/// Runs a group on an open device. It returns false, maybe with cases unfinished, after a sticky error: a fault that
/// leaves the device unusable for this process.
using GroupRunner = std::function<bool(const CaseGroup&, const GroupEvents&)>;

/// How a runner ends a group of one case.
inline bool finish_alone(Result result, const DeviceSpec& device, const GroupEvents& events) {
  const bool is_sticky = result.status == Status::kFault && !device.capabilities().survives_faults;
  events.finished(0, std::move(result));
  return !is_sticky;
}

/// How far a simulated launch has come. Persistent CTAs all end together, so only the FLOPs tell of those.
using LaunchProgress = std::function<void(double finished_share_of_ctas, int64_t mma_flops)>;

/// What a worker does. It inherits these from its parent, with all that they refer to.
struct WorkerTasks {
  std::function<Survey()> survey;
  /// If this throws, the whole sweep ends.
  std::function<GroupRunner(const std::string& device, const LaunchProgress& progress)> open;
};

}  // namespace fmha
