#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "worker/protocol.hpp"
#include "worker/runner.hpp"
#include "worker/worker.hpp"

namespace fmha {

using Clock = std::chrono::steady_clock;

struct Timeout {
  double seconds = 0;
  bool restarts_on_progress = false;  ///< it is for a launch that has stopped, and not for a long one
};

struct SweepEvents {
  std::function<void(Result)> finished;
  /// Called several times a second. Returning false stops the workers and ends the run.
  std::function<bool()> tick = [] { return true; };
  /// The share of a simulated launch that is done.
  std::function<void(double)> progress = [](double) {};
};

/// The parent's side of one device: it keeps a worker busy with one group at a time. When the worker hangs or dies, one
/// case takes the blame, and the rest run again in a new worker.
class WorkerHandle {
 public:
  explicit WorkerHandle(const WorkerTasks& tasks) : tasks_(tasks) {}

  /// Waits for the answer. The same worker then runs the groups, so that the driver starts only once.
  Survey survey();

  void assign(std::string device, Timeout timeout, SweepEvents events);
  void start(CaseGroup group);
  bool is_busy() const { return !group_.empty(); }

  /// What to wait on while busy.
  int descriptor() const { return worker_->channel().descriptor(); }
  /// Takes in what the worker has said. Throws EnvironmentError if it cannot open the device, and passes on
  /// its InputError.
  void read();
  /// Call only when nothing is left to read: the worker may have finished while the parent was held up.
  void enforce_deadline();

  /// Lets an idle worker leave in good order.
  void close();

 private:
  void start_worker();
  void drop_worker();
  void send_group();
  void handle(const Message& message);
  void show_progress(const std::string& numbers);
  void finish(size_t index, Result result);
  void blame(Status status, const std::string& reason);
  void go_on();
  void set_deadline(double seconds);

  const WorkerTasks& tasks_;
  std::string device_;
  Timeout timeout_;
  SweepEvents events_;

  std::unique_ptr<Worker> worker_;
  bool is_open_ = false;
  CaseGroup group_;
  std::vector<bool> finished_;
  std::optional<size_t> running_;
  std::optional<Clock::time_point> deadline_;
  Clock::time_point last_look_;  ///< at that deadline

  size_t cases_sent_ = 0;  ///< to this worker
  /// These ran out of memory, which another case may have leaked. Each runs again, alone in a new worker.
  std::deque<Case> retries_;
};

}  // namespace fmha
