#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "run/batch.hpp"
#include "run/lane.hpp"

namespace fmha {

struct Supervision {
  std::vector<std::string> devices;  ///< one worker for each; a simulator may be named several times
  double timeout_s = 0;
  /// Run in this process, for a debugger. No deadline holds, and a fault ends the sweep.
  bool in_process = false;
};

struct SweepEvents {
  ResultSink finished;
  /// Called several times a second. Returning false stops the workers and ends the run.
  std::function<bool()> tick = [] { return true; };
};

/// Runs batches in worker processes, which last from one call to the next. It never starts the CUDA driver itself.
class Supervisor {
 public:
  explicit Supervisor(WorkerTasks tasks) : tasks_(std::move(tasks)) { lanes_.emplace_back(tasks_); }
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  Survey survey(bool in_process = false) { return in_process ? tasks_.survey() : lanes_.front().survey(); }

  /// Gives one result for each entrant, whatever the workers do, unless `events` stops it.
  void run(std::vector<Batch> batches, const Supervision& supervision, const SweepEvents& events);

 private:
  void run_in_process(const std::vector<Batch>& batches, const std::string& device, const SweepEvents& events) const;
  /// False if no lane is busy.
  bool attend_lanes();

  WorkerTasks tasks_;
  std::deque<Lane> lanes_;
};

}  // namespace fmha
