#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "results/report.hpp"
#include "run/job.hpp"

namespace fmha {

/// Results still to be filled in, which run together: the entrants of one problem. Each already has all that the
/// report would say of it if its worker never answered.
using Batch = std::vector<Result>;

/// A runner's result, with what only the sweep knows of it.
inline Result completed(const Result& blank, Result result, const std::string& device) {
  result.id = blank.id;
  result.request = blank.request;
  result.repro = blank.repro;
  result.device = device;
  return result;
}

/// Runs a batch on an open device. As with `run_job`, false means that the device is spoiled for this process.
using BatchRunner = std::function<bool(const Batch&, const JobEvents&)>;

/// How a runner ends a batch of one result. A fault spoils a GPU, and not the simulator.
inline bool finish_alone(Result result, const DeviceSpec& device, const JobEvents& events) {
  const bool is_spoiled = result.status == Status::kFault && !device.simulated;
  events.finished(0, std::move(result));
  return !is_spoiled;
}

/// What a worker does. It inherits these from its parent, with all that they refer to.
struct WorkerTasks {
  std::function<Survey()> survey;
  /// If this throws, the whole sweep ends.
  std::function<BatchRunner(const std::string& device)> open;
};

}  // namespace fmha
