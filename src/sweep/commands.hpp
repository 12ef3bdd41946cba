#pragma once

#include <string>
#include <vector>

#include "results/case.hpp"
#include "results/report.hpp"
#include "run/options.hpp"

namespace fmha {

/// On a simulator. The defaults are left out, as they are in the reports of releases that predicted nothing.
Method method_of_predictions(const RunOptions& options);

/// The options as flags again, less those that do nothing on this device.
Method method_of(const RunOptions& options, const Capabilities& device);

/// Those that are not the default.
std::vector<std::string> flags_of(const Method& method);

/// The program, `words`, and the flags of `method`, quoted for a shell.
std::string command_line(std::vector<std::string> words, const Method& method);

/// Runs this one case again, with the kernel that "auto" chose.
std::string repro_command(const Case& one, const std::string& device, const Method& method);

}  // namespace fmha
