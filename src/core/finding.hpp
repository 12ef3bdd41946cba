#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fmha {

/// One access or wait in a running kernel.
struct Site {
  std::string file;  ///< the kernel's own source, not an inlined wrapper
  int line = 0;
  std::optional<std::array<uint32_t, 3>> block;
  std::optional<int> warp;
  std::string instruction;
  int ptx_line = 0;

  bool operator==(const Site&) const = default;
};

/// Only an error fails a result.
enum class Severity : uint8_t { kError, kWarning };

constexpr std::string_view name_of(Severity severity) {
  return severity == Severity::kError ? "error" : severity == Severity::kWarning ? "warning" : "";
}

/// A further effect of a finding's cause.
struct Related {
  std::string message;
  Site site;
  std::optional<Site> other;

  bool operator==(const Related&) const = default;
};

/// Something that a kernel did wrong.
struct Finding {
  std::string kind;  ///< "deadlock", "race", ...
  std::string message;
  Site site;
  std::optional<Site> other;              ///< the second side of a conflict
  std::optional<uint64_t> schedule_seed;  ///< replays it on the simulator
  Severity severity = Severity::kError;
  bool allowed = false;  ///< it is a warning because --allow names it
  int64_t count = 1;     ///< how often it happened
  std::vector<Related> related;

  bool is_error() const { return severity == Severity::kError; }
  bool operator==(const Finding&) const = default;
};

/// Null if there are only warnings.
const Finding* first_error(const std::vector<Finding>& findings);
inline bool has_error(const std::vector<Finding>& findings) { return first_error(findings) != nullptr; }

/// Whether both are one mistake at the same source lines, whichever warps made it.
bool is_repeat(const Finding& a, const Finding& b);

/// Adds the findings of a further launch. A repeat only raises a count, and errors stay ahead of warnings.
void add_findings(std::vector<Finding>& findings, std::vector<Finding> more);

/// Whether `end`, as a user gave it, is the end of `path` in whole names.
bool ends_path(const std::string& path, const std::string& end);

/// One item of --allow: `KIND[@FILE[:LINE]]`.
struct AllowRule {
  std::string kind;
  std::string file;  ///< the end of a path, in whole names; empty for any
  int line = 0;      ///< 0 for any

  bool operator==(const AllowRule&) const = default;
};

/// Reads a list with commas. Throws InputError for an item of another form.
std::vector<AllowRule> parse_allow_rules(std::string_view list);
std::string text_of(const std::vector<AllowRule>& rules);
/// Makes an error a warning if a rule names its kind and either of its sites.
void apply_rules(const std::vector<AllowRule>& rules, Finding& finding);

}  // namespace fmha
