#pragma once

#include <string>
#include <vector>

#include "results/record.hpp"
#include "sim/simulator.hpp"

namespace fmha::exec {

/// Runs a CUDA program with the stand-in runtime in place of NVIDIA's. There is a result for each kernel that it
/// launched, summed over its launches, and a last one for how the program itself ended.
/// Throws InputError if it cannot start or launches nothing, and EnvironmentError if the runtime is not installed.
std::vector<Result> run_program(const std::vector<std::string>& command, const SimOptions& simulator,
                                bool output_to_stderr);

}  // namespace fmha::exec
