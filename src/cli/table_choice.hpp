#pragma once

#include <string>
#include <vector>

#include "config/expand.hpp"
#include "results/report.hpp"
#include "tuning/table.hpp"

// What --tuning-table chooses: a file, "none", or nothing for the built-in tables.

namespace fmha {

/// The user's own comes first.
std::vector<TuningTable> read_tables(const std::string& choice);

/// Puts the choice in the report's method, and notes the user's entries that cannot be used. Throws InputError if that
/// table is for another device.
void record_table(const std::string& choice, const std::vector<TuningTable>& tables,
                  const std::vector<Product>& products, Report& report);

}  // namespace fmha
