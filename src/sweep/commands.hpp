#pragma once

#include <string>
#include <vector>

#include "results/case.hpp"
#include "results/report.hpp"
#include "run/options.hpp"

namespace fmha {

/// The options as flags again, less those that do nothing on this device.
Method method_of(const RunOptions& options, const Capabilities& device);

/// The program, `words`, and the flags of `method` that are not the default, quoted for a shell.
std::string command_line(std::vector<std::string> words, const Method& method);

/// Runs this one case again, with the kernel that "auto" chose.
std::string repro_command(const Case& one, const std::string& device, const Method& method);

}  // namespace fmha
