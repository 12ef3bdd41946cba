#include "worker/pool.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "core/file.hpp"

namespace fmha {
namespace {

constexpr int kTickMs = 50;

/// While it lives, standard output goes to standard error, as a worker's does: a kernel's printf must not land in the
/// report.
class OutputDiversion {
 public:
  OutputDiversion() { point_output_at(STDERR_FILENO); }
  OutputDiversion(const OutputDiversion&) = delete;
  OutputDiversion& operator=(const OutputDiversion&) = delete;
  ~OutputDiversion() {
    point_output_at(original_.get());
    // Registered after a library's destructors, so it runs before them.
    std::atexit([] { point_output_at(STDERR_FILENO); });
  }

 private:
  static void point_output_at(int descriptor) {
    std::fflush(stdout);
    dup2(descriptor, STDOUT_FILENO);
  }

  FileDescriptor original_{fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
};

}  // namespace

WorkerPool::~WorkerPool() {
  for (WorkerHandle& worker : workers_) worker.close();
}

void WorkerPool::run(std::vector<CaseGroup> groups, const PoolOptions& options, const SweepEvents& events) {
  std::erase_if(groups, [](const CaseGroup& group) { return group.empty(); });
  if (options.in_process) return run_in_process(groups, options.devices.at(0), events);

  const size_t worker_count = options.devices.size();
  while (workers_.size() < worker_count) workers_.emplace_back(tasks_);
  for (size_t i = 0; i < worker_count; ++i) workers_[i].assign(options.devices[i], options.timeout, events);

  auto next = groups.begin();
  while (events.tick()) {
    for (size_t i = 0; i < worker_count; ++i)
      if (!workers_[i].is_busy() && next != groups.end()) workers_[i].start(std::move(*next++));
    if (!attend_workers()) return;
  }
  for (WorkerHandle& worker : workers_) worker.close();
}

bool WorkerPool::attend_workers() {
  if (std::ranges::none_of(workers_, &WorkerHandle::is_busy)) return false;
  std::vector<pollfd> channels;
  for (const WorkerHandle& worker : workers_)
    channels.push_back({.fd = worker.is_busy() ? worker.descriptor() : -1, .events = POLLIN});
  if (poll(channels.data(), channels.size(), kTickMs) < 0) return true;  // a signal, which the next tick sees
  for (size_t i = 0; i < workers_.size(); ++i) {
    if (channels[i].revents != 0)
      workers_[i].read();
    else if (workers_[i].is_busy())
      workers_[i].enforce_deadline();
  }
  return true;
}

void WorkerPool::run_in_process(const std::vector<CaseGroup>& groups, const std::string& device,
                                const SweepEvents& events) const {
  const OutputDiversion diversion;
  const GroupRunner runner = tasks_.open(device, [](double, int64_t) {});
  for (const CaseGroup& group : groups) {
    const auto finished = [&](size_t index, Result result) {
      events.finished(group.at(index).completed(std::move(result), device));
    };
    if (!events.tick() || !runner(group, {.running = [](std::optional<size_t>) {}, .finished = finished})) return;
  }
}

}  // namespace fmha
