#pragma once

#include <string>
#include <vector>

#include "run/options.hpp"
#include "sweep/session.hpp"

namespace fmha {

/// Runs the groups with a progress bar, and adds their results to `report` in the sweep's order. With a report file,
/// each result is also in its journal as soon as it is known. False if the user stopped the run.
bool run_groups(Session& session, std::vector<CaseGroup> groups, const RunOptions& options, Report& report,
                const std::string& report_file = "");

/// The same for a command that runs things by name. The repro of each is that command with the name.
bool run_named(Session& session, const std::string& command, const std::vector<std::string>& names, Report& report);

}  // namespace fmha
