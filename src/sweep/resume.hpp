#pragma once

#include <string>
#include <vector>

#include "results/case.hpp"
#include "results/report.hpp"

namespace fmha {

/// Moves what an earlier run with this report file finished out of the groups and into `report`. Throws InputError if
/// that run had other conditions, or results that are no part of this sweep.
void resume(std::vector<CaseGroup>& groups, Report& report, const std::string& report_file);

/// For a run that starts afresh: an unfinished run's journal is renamed, in case --resume was forgotten.
void set_journal_aside(const std::string& report_file);

/// Once the report file itself is whole.
void discard_journal(const std::string& report_file);

/// Renames the report of an earlier run, if it has results and the one that is about to replace it has none.
void keep_fuller_report(const std::string& report_file, const Report& report);

}  // namespace fmha
