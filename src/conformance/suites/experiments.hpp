#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "conformance/suite.hpp"
#include "sim/numerics/float_format.hpp"

namespace fmha::conformance {

std::vector<Experiment> integer_experiments();
std::vector<Experiment> float_experiments();
std::vector<Experiment> conversion_experiments();
std::vector<Experiment> approximate_experiments();
std::vector<Experiment> warp_experiments();
std::vector<Experiment> async_experiments();
std::vector<Experiment> mma_experiments();
std::vector<Experiment> wgmma_experiments();
std::vector<Experiment> tma_experiments();
std::vector<Experiment> odd_box_experiments();

/// One block of a kernel under kernels/conformance, with "in" and "out" as its first arguments.
Launch launch_of(const std::string& file, const std::string& entry, uint32_t threads);

std::vector<std::byte> random_bytes(size_t count);

/// Whole numbers from -4 to 4, whose products sum exactly, or else values from -1 to 1 with every mantissa bit in use.
std::vector<std::byte> random_floats(size_t bytes, const sim::FloatFormat& format, bool whole);

}  // namespace fmha::conformance
