#pragma once

#include <functional>
#include <memory>

#include "check/checker.hpp"
#include "run/attention/case_run.hpp"
#include "run/attention/device_tensors.hpp"
#include "run/attention/group.hpp"

namespace fmha {

/// What the cases of a group share: the device, and one set of tensors on each side.
struct Bench {
  Bench(const Problem& group_problem, const RunOptions& run_options, Device& group_device,
        const GroupEvents& group_events, const Timer& group_timer)
      : problem(group_problem),
        options(run_options),
        device(group_device),
        events(group_events),
        timer(group_timer),
        tensors(device, problem, options.seed),
        checker(make_checker(problem, {.seed = options.seed, .min_cosine = options.min_cosine})) {}

  void upload_inputs(Gaps gaps) { tensors.upload(*checker, gaps); }
  /// From the buffers of these names.
  void download_outputs(const Bindings& buffers) {
    for (const DeviceBuffer& output : tensors.outputs())
      device.download(checker->output(output.name()), buffers.at(output.name()));
  }

  const Problem& problem;
  const RunOptions& options;
  Device& device;
  const GroupEvents& events;
  const Timer& timer;
  DeviceTensors tensors;
  std::unique_ptr<Checker> checker;
};

/// An error in `work` ends whichever case `culprit` then points to. A GPU fault throws StickyError too.
void blame_for_errors(CaseRun* const& culprit, const std::function<void()>& work);

/// The same for one case, under its deadline.
void on_behalf_of(CaseRun& run, const GroupEvents& events, const std::function<void()>& work);

/// Waits for the case's launches and records how they went. False if they hung or faulted.
bool await(CaseRun& run, Device& device);

}  // namespace fmha
