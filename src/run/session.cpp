#include "run/session.hpp"

#include "core/error.hpp"

namespace fmha {
namespace {

constexpr double kGpuTimeoutSeconds = 30;
/// The simulator ends a kernel's endless loop by itself, and an honest launch there may take minutes.
constexpr double kSimulatorTimeoutSeconds = 3600;

WorkerTasks tasks_for(const SessionOptions& options, const Session::RunnerFactory& make_runner) {
  return {.survey = [options] { return survey_machine(options.wants_peer); },
          .open = [options,
                   make_runner](const std::string& id) { return make_runner(open_device(id, options.simulator)); }};
}

}  // namespace

Session::Session(const SessionOptions& options, const RunnerFactory& make_runner)
    : supervisor_(tasks_for(options, make_runner)) {
  const bool needs_driver = options.device.kind != DeviceChoice::Kind::kSimulator;
  survey_ = needs_driver ? supervisor_.survey(options.in_process) : Survey{host_environment()};
  survey_.environment.devices = choose_devices(options.device, survey_);

  supervision_.in_process = options.in_process;
  const double gpu_timeout_s = options.starts_slowly ? kSlowStartTimeoutSeconds : kGpuTimeoutSeconds;
  supervision_.timeout_s = options.timeout_s.value_or(device().simulated ? kSimulatorTimeoutSeconds : gpu_timeout_s);
  if (device().simulated) {
    survey_.why_no_cudnn = "cuDNN needs a GPU";
    supervision_.devices.assign(options.jobs, device().id);
    return;
  }
  if (options.jobs > 1)
    throw InputError(
        "--jobs is for the simulator: cases that shared a GPU would spoil each other's times. "
        "For several GPUs, use --device cuda:all");
  for (const DeviceSpec& gpu : environment().devices) supervision_.devices.push_back(gpu.id);
}

void Session::run(std::vector<Batch> batches, const SweepEvents& events) {
  supervisor_.run(std::move(batches), supervision_, events);
}

}  // namespace fmha
