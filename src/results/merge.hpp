#pragma once

#include <string>
#include <vector>

#include "results/report.hpp"

namespace fmha {

struct NamedReport {
  std::string path;
  Report report;
};

struct Merged {
  Report report;
  std::vector<std::string> overlaps;  ///< results that two reports hold
  std::vector<std::string> gaps;      ///< shards that are absent or unfinished
};

/// Shards of one sweep come out in the sweep's own order. Of two results with one id the later stays, unless that
/// would hide a failure. Throws InputError for reports of different device models or methods.
Merged merge(std::vector<NamedReport> parts);

/// Throws InputError unless the results of both could have come from one run.
void require_same_conditions(const NamedReport& first, const NamedReport& second);

}  // namespace fmha
