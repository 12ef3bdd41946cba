#pragma once

#include <optional>

#include "cli/command.hpp"
#include "core/inspection.hpp"

namespace fmha {

/// --inspect, and the flags that say where it looks.
Flags inspect_flags();
/// Absent without --inspect. Throws InputError.
std::optional<InspectRequest> inspect_request(const Arguments& arguments);

}  // namespace fmha
