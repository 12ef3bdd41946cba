#include "device/compile/ptxas_report.hpp"

#include <fmt/core.h>

#include <charconv>
#include <sstream>
#include <utility>

namespace fmha {
namespace {

/// The number just before the first `label`; 0 if there is none.
int64_t number_before(std::string_view text, std::string_view label) {
  const size_t end = text.find(label);
  if (end == std::string_view::npos || end == 0) return 0;
  const size_t begin = text.find_last_not_of("0123456789", end - 1) + 1;
  int64_t value = 0;
  std::from_chars(text.data() + begin, text.data() + end, value);
  return value;
}

}  // namespace

Counters resource_counters(std::string_view log, std::string_view entry) {
  const size_t start = log.find(fmt::format("Function properties for {}\n", entry));
  if (start == std::string_view::npos) return {};
  const std::string_view report = log.substr(start);
  return {{"registers", number_before(report, " registers")},
          {"spill_bytes", number_before(report, " bytes spill stores")},
          {"stack_bytes", number_before(report, " bytes stack frame")}};
}

std::vector<std::string> performance_warnings(std::string_view log) {
  std::vector<std::string> warnings;
  std::istringstream lines{std::string(log)};
  for (std::string line; std::getline(lines, line);)
    if (line.find("(C75") != std::string::npos) warnings.push_back(line);
  return warnings;
}

std::vector<Finding> ptxas_findings(std::string_view log, std::string_view entry) {
  std::vector<Finding> findings;
  const auto warn = [&](std::string kind, std::string message) {
    findings.push_back({.kind = std::move(kind), .message = std::move(message), .severity = Severity::kWarning});
  };
  for (const std::string& line : performance_warnings(log))
    if (line.find("function '") == std::string::npos || line.find(fmt::format("'{}'", entry)) != std::string::npos)
      warn("ptxas", line.substr(line.find("(C75")));
  if (Counters counters = resource_counters(log, entry); counters["spill_bytes"] > 0)
    warn("spill", fmt::format("ptxas spills {} bytes a thread to local memory in '{}', which has {} registers",
                              counters["spill_bytes"], entry, counters["registers"]));
  return findings;
}

}  // namespace fmha
