#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "worker/handle.hpp"
#include "worker/runner.hpp"

namespace fmha {

struct PoolOptions {
  std::vector<std::string> devices;  ///< one worker for each; a simulator may be named several times
  Timeout timeout;
  /// Run in this process, for a debugger. No deadline holds, and a fault ends the sweep.
  bool in_process = false;
};

/// Runs groups in worker processes, which last from one call to the next. It never starts the CUDA driver itself.
class WorkerPool {
 public:
  explicit WorkerPool(WorkerTasks tasks) : tasks_(std::move(tasks)) { workers_.emplace_back(tasks_); }
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool();

  Survey survey(bool in_process = false) { return in_process ? tasks_.survey() : workers_.front().survey(); }

  /// Gives one result for each case, whatever the workers do, unless `events` stops it.
  void run(std::vector<CaseGroup> groups, const PoolOptions& options, const SweepEvents& events);

 private:
  void run_in_process(const std::vector<CaseGroup>& groups, const std::string& device, const SweepEvents& events) const;
  /// False if no worker is busy.
  bool attend_workers();

  WorkerTasks tasks_;
  std::deque<WorkerHandle> workers_;
};

}  // namespace fmha
