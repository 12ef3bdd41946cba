#pragma once

#include <string>
#include <vector>

#include "results/report.hpp"
#include "run/batch.hpp"
#include "tuning/table.hpp"

// What --tuning-table chooses: a file, "none", or nothing for the built-in tables.

namespace fmha {

/// The user's own comes first.
std::vector<TuningTable> read_tables(const std::string& choice);

/// Puts the choice in the report's method. Throws InputError if the user's table is for another device.
void record_table(const std::string& choice, const std::vector<TuningTable>& tables, Report& report);

/// Tells the user of entries of theirs that are refused, or that none applies.
void note_unused_entries(const std::string& choice, const std::vector<TuningTable>& tables,
                         const std::vector<Batch>& batches, const DeviceSpec& device);

}  // namespace fmha
