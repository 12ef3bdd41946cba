#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/counters.hpp"
#include "core/finding.hpp"

namespace fmha {

/// "registers", "spill_bytes" and "stack_bytes" of one entry, from the output of `ptxas -v`.
Counters resource_counters(std::string_view log, std::string_view entry);

/// The lines with a code C75xx. ptxas prints them as information, yet each means serialised MMAs or a dropped
/// `setmaxnreg`.
std::vector<std::string> performance_warnings(std::string_view log);

/// Warnings of the kinds `spill` and `ptxas`: what makes one entry slow, though it compiles.
std::vector<Finding> ptxas_findings(std::string_view log, std::string_view entry);

}  // namespace fmha
