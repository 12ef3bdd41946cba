#pragma once

#include <string>

#include "cli/command.hpp"

namespace fmha {

/// The flags that decide which faults a sweep reaches.
Flags sweep_flags();

/// Plants each known fault in a model of a kernel, for the sweep that the arguments describe. Returns a table of
/// where each is caught, and a line for each that would pass. Throws InputError.
std::string report_fault_reach(const Arguments& arguments);

}  // namespace fmha
