#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "problem/axes.hpp"
#include "results/compare.hpp"
#include "results/report.hpp"

// The words that every format for people shares. Nothing here is escaped.

namespace fmha {

/// The problem's axes, in the order of a table's columns.
const std::vector<const Axis*>& axis_columns();

/// Empty for a result that has no problem.
std::string cell_of(const Axis& axis, const Result& result);

/// To this many digits, or more for a large number, with no exponent in the usual range.
std::string significant(double value, int digits = 3);
/// Such as "+5.2%". Empty for a case with no measurement.
std::string percent_change(const CaseChange& change);

/// The device, and how it was timed.
std::string heading_of(const Report& report);
/// Such as "11 pass, 1 hang".
std::string totals_of(const Report& report);
std::string totals_of(const Gate& gate);
/// Both, lest a title say "pass" over a gate that failed.
inline std::string headline_of(const Report& report, const std::optional<Gate>& gate) {
  return totals_of(report) + (gate ? "; " + totals_of(*gate) : "");
}
/// A line for each variant: its speed over each problem's fastest other kernel.
std::vector<std::string> mean_speedups_of(const Summary& summary);
/// Each distinct note on an attention kernel, then each distinct reason for "unsupported", with its kernel and a count,
/// then what --explain says of each result that did not fail.
std::vector<std::string> remarks_on(const std::vector<Result>& results);

/// The text of a line of a kernel's source, or "" if it is not at hand.
using SourceLookup = std::function<std::string(const std::string& file, int line)>;

/// A finding of a result that did not fail.
struct Warning {
  std::string id;  ///< of the first result that has it
  std::vector<std::string> lines;
};

/// Each once, since a sweep repeats a kernel's warnings for every problem.
std::vector<Warning> warnings_of(const std::vector<Result>& results, const SourceLookup& source = {});

/// All that is known of a failure, line by line: the reason, the findings and the command that repeats it.
std::vector<std::string> explain(const Result& result, const SourceLookup& source = {});

}  // namespace fmha
