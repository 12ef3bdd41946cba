#pragma once

#include <map>
#include <string>

#include "sim/simulator.hpp"

/// What `fmha-bench exec` and the stand-in CUDA runtime inside a user's program tell each other. Options go down in
/// the environment, and a result for each launch comes back as a line of a file.
namespace fmha::exec {

/// For `SimOptions::arch`: the oldest simulator that can run the program's newest PTX.
inline constexpr int kArchOfProgram = 0;

struct Handover {
  SimOptions simulator;
  std::string results_path;

  std::map<std::string, std::string> to_environment() const;
  /// Throws EnvironmentError in a program that `exec` did not start.
  static Handover from_environment();
};

}  // namespace fmha::exec
