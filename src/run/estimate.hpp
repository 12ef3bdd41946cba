#pragma once

#include <vector>

#include "run/job.hpp"

namespace fmha {

/// What a job will take, told from its sizes alone. Doubles, so that an absurd size cannot overflow.
struct JobEstimate {
  double host_bytes = 0;  ///< on a simulator this includes the device's
  double device_bytes = 0;
  double seconds = 0;  ///< rough: for a progress bar
};

JobEstimate estimate_job(const Job& job, const RunOptions& options, const DeviceSpec& device);

/// What `run_job` will compile, so that it can be done beforehand and in parallel.
std::vector<KernelSource> kernel_sources_of(const Job& job, const DeviceSpec& device);

}  // namespace fmha
