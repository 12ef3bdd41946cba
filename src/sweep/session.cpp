#include "sweep/session.hpp"

#include "core/console.hpp"
#include "core/error.hpp"
#include "device/arch.hpp"

namespace fmha {
namespace {

constexpr double kGpuTimeoutSeconds = 30;
/// The simulator ends a kernel's endless loop by itself, and an honest launch there may take minutes.
constexpr double kSimulatorTimeoutSeconds = 3600;

WorkerTasks tasks_for(const SessionOptions& options, const Session::RunnerFactory& make_runner) {
  return {.survey = [options] { return survey_machine(options.wants_peer); },
          .open =
              [options, make_runner](const std::string& id, const LaunchProgress& progress) {
                SimOptions simulator = options.simulator;
                simulator.progress = [progress](const SimProgress& now) {
                  if (now.finished_ctas < now.ctas)
                    progress(static_cast<double>(now.finished_ctas) / static_cast<double>(now.ctas), now.mma_flops);
                };
                return make_runner(open_device(id, simulator));
              }};
}

}  // namespace

Session::Session(const SessionOptions& options, const RunnerFactory& make_runner)
    : options_(options), pool_(tasks_for(options, make_runner)) {
  const bool needs_driver = options.device.kind != DeviceChoice::Kind::kSimulator;
  survey_ = needs_driver ? pool_.survey(options.in_process) : Survey{host_environment()};
  survey_.environment.devices = choose_devices(options.device, survey_);

  if (options.needs_predictions) {
    options_.simulator.arch = device().arch;
    if (!device().simulated || !has_timing_model(options_.simulator)) throw InputError("{}", no_timing_model(device()));
  }

  pool_options_.in_process = options.in_process;
  const double gpu_timeout_s = options.starts_slowly ? kSlowStartTimeoutSeconds : kGpuTimeoutSeconds;
  pool_options_.timeout = {.seconds = options.timeout_s.value_or(
                               device().capabilities().measures_time ? gpu_timeout_s : kSimulatorTimeoutSeconds),
                           .restarts_on_progress = !options.timeout_s};
  if (!device().capabilities().measures_time) {
    survey_.why_no_cudnn = "cuDNN needs a GPU";
    pool_options_.devices.assign(options.jobs, device().id);
    return;
  }
  if (options.jobs > 1)
    throw InputError(
        "--jobs is for the simulator: cases that shared a GPU would disturb each other's times. "
        "For several GPUs, use --device cuda:all");
  for (const DeviceSpec& gpu : environment().devices) pool_options_.devices.push_back(gpu.id);
}

void Session::announce() const {
  if (!device().capabilities().counts_work && !options_.simulator.trace_path.empty())
    throw InputError("--trace needs the simulator: add --device sim:sm{}", kDefaultSimulatedArch);
  if (!device().capabilities().counts_work && options_.simulator.inspect)
    throw InputError("--inspect needs the simulator: add --device sim:sm{}", kDefaultSimulatedArch);
  if (!survey_.why_no_gpu.empty())
    note(fmt::format("no GPU, so this runs on the simulator {}: {}", device().id, survey_.why_no_gpu));
}

Report Session::new_report(Method method) const {
  if (device().capabilities().has_seeded_schedules)
    method.insert(options_.simulator_flags.begin(), options_.simulator_flags.end());
  return {.environment = environment(), .method = std::move(method)};
}

void Session::run(std::vector<CaseGroup> groups, const SweepEvents& events) {
  pool_.run(std::move(groups), pool_options_, events);
}

}  // namespace fmha
