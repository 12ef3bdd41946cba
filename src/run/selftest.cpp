#include "run/selftest.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "conformance/observation.hpp"
#include "core/safetensors.hpp"
#include "core/text.hpp"
#include "results/outcome.hpp"
#include "sim/simulator.hpp"

namespace fmha {
namespace {

using conformance::Observation;
using conformance::Suite;

/// Stops at the first launch that fails, and says so in `result`.
std::vector<Observation> observe_suite(const Suite& suite, Device& device, Result& result, const GroupEvents& events) {
  std::vector<Observation> observations;
  for (const conformance::Experiment& experiment : suite.experiments()) {
    events.running(0);
    record_outcome(observe(experiment, device, observations), result);
    events.running(std::nullopt);
    if (result.status == Status::kPass) continue;
    result.reason = fmt::format("{} on {}: {}", experiment.outputs.front().name, device.spec().id, result.reason);
    break;
  }
  return observations;
}

void save(const std::vector<Observation>& observations, const DeviceSpec& device, const std::string& stem) {
  write_file_atomically(stem + ".txt", to_recording(observations, device.name));
  std::vector<TensorToWrite> tensors;
  tensors.reserve(observations.size());
  for (const Observation& each : observations)
    tensors.push_back({each.output.name, "U8", {std::ssize(each.bytes)}, each.bytes});
  write_safetensors(stem + ".safetensors", tensors);
}

Result unsupported_because(Result result, std::string reason) {
  result.status = Status::kUnsupported;
  result.reason = std::move(reason);
  return result;
}

Result selftest(Result result, Device& device, const std::string& record_folder, const GroupEvents& events) {
  const Suite& suite = *std::ranges::find(conformance::suites(), result.id, &Suite::name);
  const DeviceSpec& spec = device.spec();
  if (!suite.runs_on(spec.arch))
    return unsupported_because(result, fmt::format("sm_{} does not have these instructions", spec.arch));

  const std::vector<Observation> observations = observe_suite(suite, device, result, events);
  if (!record_folder.empty()) save(observations, spec, fmt::format("{}/{}", record_folder, suite.name));
  if (result.status != Status::kPass) return result;

  std::vector<std::string> lines;
  if (spec.simulated) {
    const auto recording = embedded_recordings().find(fmt::format("{}.txt", suite.name));
    if (recording == embedded_recordings().end())
      return unsupported_because(result, "it ran, but no card has recorded it");
    lines = conformance::differences(observations, recording->second);
  } else {
    lines = differences(
        observations,
        observe_suite(suite, *make_simulator({.arch = spec.arch, .traces_non_finite = false}), result, events));
  }
  result.counters = {{"outputs_compared", std::ssize(observations)}};
  if (result.status == Status::kPass && !lines.empty()) {
    result.status = Status::kFail;
    result.reason = fmt::format("{} of {} outputs differ. {}", lines.size(), observations.size(), join(lines, "; "));
  }
  return result;
}

}  // namespace

GroupRunner selftest_runner(std::shared_ptr<Device> device, const std::string& record_folder) {
  return [device = std::move(device), record_folder](const CaseGroup& group, const GroupEvents& events) {
    return finish_alone(
        selftest(group.front().result(device->spec().id, Status::kPass), *device, record_folder, events),
        device->spec(), events);
  };
}

}  // namespace fmha
