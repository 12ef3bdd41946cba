#include "run/supervisor.hpp"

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

Supervisor::~Supervisor() {
  for (Lane& lane : lanes_) lane.close();
}

void Supervisor::run(std::vector<Batch> batches, const Supervision& supervision, const SweepEvents& events) {
  std::erase_if(batches, [](const Batch& batch) { return batch.empty(); });
  if (supervision.in_process) return run_in_process(batches, supervision.devices.at(0), events);

  const size_t lane_count = supervision.devices.size();
  while (lanes_.size() < lane_count) lanes_.emplace_back(tasks_);
  for (size_t i = 0; i < lane_count; ++i)
    lanes_[i].assign(supervision.devices[i], supervision.timeout_s, events.finished);

  auto next = batches.begin();
  while (events.tick()) {
    for (size_t i = 0; i < lane_count; ++i)
      if (!lanes_[i].is_busy() && next != batches.end()) lanes_[i].start(std::move(*next++));
    if (!attend_lanes()) return;
  }
  for (Lane& lane : lanes_) lane.close();
}

bool Supervisor::attend_lanes() {
  if (std::ranges::none_of(lanes_, &Lane::is_busy)) return false;
  std::vector<pollfd> channels;
  for (const Lane& lane : lanes_) channels.push_back({.fd = lane.is_busy() ? lane.descriptor() : -1, .events = POLLIN});
  if (poll(channels.data(), channels.size(), kTickMs) < 0) return true;  // a signal, which the next tick sees
  for (size_t i = 0; i < lanes_.size(); ++i) {
    if (channels[i].revents != 0)
      lanes_[i].read();
    else if (lanes_[i].is_busy())
      lanes_[i].enforce_deadline();
  }
  return true;
}

void Supervisor::run_in_process(const std::vector<Batch>& batches, const std::string& device,
                                const SweepEvents& events) const {
  const OutputDiversion diversion;
  const BatchRunner runner = tasks_.open(device);
  for (const Batch& batch : batches) {
    const auto finished = [&](size_t entrant, Result result) {
      events.finished(completed(batch.at(entrant), std::move(result), device));
    };
    if (!events.tick() || !runner(batch, {.running = [](std::optional<size_t>) {}, .finished = finished})) return;
  }
}

}  // namespace fmha
