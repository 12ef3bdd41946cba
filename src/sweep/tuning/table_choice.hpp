#pragma once

#include <string>
#include <vector>

#include "results/case.hpp"
#include "results/report.hpp"
#include "sweep/tuning/table.hpp"

namespace fmha {

/// What --tuning-table chooses: a file, "none", or nothing for the built-in tables.
class TableChoice {
 public:
  /// Throws InputError.
  explicit TableChoice(std::string choice = "");

  /// The user's own comes first.
  const std::vector<TuningTable>& tables() const { return tables_; }

  /// Puts the choice in the report's method. Throws InputError if the user's table is for another device.
  void record(Report& report) const;

  /// Tells the user of entries of theirs that are refused, or that none applies.
  void note_unused_entries(const std::vector<CaseGroup>& groups, const DeviceSpec& device) const;

 private:
  std::string choice_;
  std::vector<TuningTable> tables_;
};

}  // namespace fmha
