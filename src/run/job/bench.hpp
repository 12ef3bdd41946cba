#pragma once

#include <functional>

#include "check/tensors.hpp"
#include "check/trial.hpp"
#include "run/job/contestant.hpp"
#include "run/job/device_tensors.hpp"
#include "run/job/tools.hpp"

namespace fmha {

/// What the contestants of a job share: the device, and one set of tensors on each side.
struct Bench {
  Bench(const Problem& job_problem, const RunOptions& run_options, Device& job_device, const JobEvents& job_events,
        const JobTools& job_tools)
      : problem(job_problem),
        options(run_options),
        device(job_device),
        events(job_events),
        tools(job_tools),
        tensors(device, problem, options.seed),
        inputs(problem),
        outputs(problem) {}

  TrialSettings trial_settings() const { return {.seed = options.seed, .min_cosine = options.min_cosine}; }

  const Problem& problem;
  const RunOptions& options;
  Device& device;
  const JobEvents& events;
  const JobTools& tools;
  DeviceTensors tensors;
  Inputs inputs;
  Outputs outputs;
};

/// An error in `work` ends whichever contestant `culprit` then points to. A GPU fault throws DeviceSpoiled too.
void blame_for_errors(Contestant* const& culprit, const std::function<void()>& work);

/// The same for one contestant, under its deadline.
void on_behalf_of(Contestant& contestant, const JobEvents& events, const std::function<void()>& work);

/// Waits for the contestant's launches and records how they went. False if they hung or faulted.
bool await(Contestant& contestant, Device& device);

}  // namespace fmha
