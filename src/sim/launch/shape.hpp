#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "device/device.hpp"
#include "sim/machine/grid.hpp"

namespace fmha::sim {

/// What one SM can hold at once.
struct SmCapacity {
  uint64_t threads;
  uint64_t ctas;
};
SmCapacity sm_capacity(const DeviceSpec& device);

/// The sizes of a launch directive, with 1 for those that it leaves out.
Dim3 dim3_of(const std::vector<uint64_t>& values);

/// In one CTA of this kernel.
uint64_t max_threads_of(const Program& program);

/// The shape with what the kernel's own directives say filled in. Throws InputError where the driver would refuse it.
LaunchShape checked_shape(const Program& program, LaunchShape shape, const DeviceSpec& device);

/// Lays the arguments out as the kernel's parameters. Throws InputError if they do not match.
std::vector<std::byte> pack_parameters(const Program& program, std::span<const std::vector<std::byte>> arguments);

/// How many CTAs an SM holds at once; 0 if one does not fit. Registers set no limit, since only ptxas knows their
/// count.
int ctas_per_sm(const Program& program, uint64_t threads, uint64_t dynamic_shared_bytes, const DeviceSpec& device);

}  // namespace fmha::sim
