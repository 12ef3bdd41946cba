#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "device/device.hpp"
#include "sim/machine/grid.hpp"
#include "sim/observers/tally.hpp"
#include "sim/observers/trace.hpp"

namespace fmha::sim {

/// The shape with the kernel's own cluster size filled in. Throws InputError where the driver would refuse it.
LaunchShape checked_shape(const Program& program, LaunchShape shape, const DeviceSpec& device);

/// Lays the arguments out as the kernel's parameters. Throws InputError if they do not match.
std::vector<std::byte> pack_parameters(const Program& program, std::span<const std::vector<std::byte>> arguments);

/// What launches add up to.
struct LaunchLog {
  Outcome outcome;
  Tally tally;
  int64_t footprint_bytes = 0;  ///< of the buffers that each launch used
  Trace trace;
};

/// Runs the clusters on all cores, and adds their results to `log` in the order of their indices. The first that
/// faults or hangs ends the launch.
void run_grid(const Grid& grid, LaunchLog& log);

}  // namespace fmha::sim
