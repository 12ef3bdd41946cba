#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/counters.hpp"

namespace fmha {

/// "registers", "spill_bytes" and "stack_bytes" of one entry, from the output of `ptxas -v`.
Counters resource_counters(std::string_view log, std::string_view entry);

/// The lines with a code C75xx. ptxas prints them as information, yet each means serialised MMAs or a dropped
/// `setmaxnreg`.
std::vector<std::string> performance_warnings(std::string_view log);

}  // namespace fmha
