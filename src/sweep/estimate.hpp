#pragma once

#include <vector>

#include "results/case.hpp"
#include "run/options.hpp"

namespace fmha {

/// What a group will take, told from its sizes alone.
struct Estimate {
  double host_bytes = 0;  ///< on a simulator this includes the device's
  double device_bytes = 0;
  double seconds = 0;  ///< rough: for a progress bar
};

Estimate estimate_group(const CaseGroup& group, const RunOptions& options, const DeviceSpec& device);

/// Throws InputError if a problem would not fit the device or the host.
void require_memory(const std::vector<CaseGroup>& groups, const RunOptions& options, const DeviceSpec& device,
                    int64_t host_bytes);

}  // namespace fmha
