#pragma once

#include <string>
#include <vector>

#include "results/record.hpp"
#include "standin/exec/handover.hpp"

namespace fmha::exec {

struct ProgramRun {
  std::vector<Result> results;
  /// By SIGINT or SIGTERM. The results are then those of the launches that had ended, and there may be none.
  bool was_interrupted = false;
};

/// Runs a program with the stand-in in place of NVIDIA's libraries. There is a result for each kernel that it launched,
/// summed over its launches, and a last one for how the program itself ended. A launch from Python runs under
/// `schedules` seeds, and any other under the first of them.
/// Throws InputError if it cannot start or launches nothing, and EnvironmentError if the runtime is not installed.
ProgramRun run_program(const std::vector<std::string>& command, Handover handover, bool output_to_stderr);

}  // namespace fmha::exec
