#include "core/finding.hpp"

#include <algorithm>
#include <charconv>
#include <tuple>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

AllowRule parse_allow_rule(std::string_view item) {
  const size_t at = item.find('@');
  AllowRule rule{to_lower(item.substr(0, at))};
  if (at != std::string_view::npos) {
    const std::string_view place = item.substr(at + 1);
    const size_t colon = place.rfind(':');
    rule.file = place.substr(0, colon);
    if (colon != std::string_view::npos) {
      const char* end = place.data() + place.size();
      if (std::from_chars(place.data() + colon + 1, end, rule.line).ptr != end || rule.line <= 0)
        throw InputError("'{}' needs a line number after its ':', as in race@kernel.cu:120", item);
    }
  }
  if (rule.kind.empty() || (at != std::string_view::npos && rule.file.empty()))
    throw InputError("'{}' must be KIND, KIND@FILE or KIND@FILE:LINE, as in race@kernel.cu:120", item);
  return rule;
}

bool names_site(const AllowRule& rule, const Site& site) {
  return (rule.file.empty() || ends_path(site.file, rule.file)) && (rule.line == 0 || rule.line == site.line);
}

}  // namespace

const Finding* first_error(const std::vector<Finding>& findings) {
  const auto found = std::ranges::find_if(findings, &Finding::is_error);
  return found != findings.end() ? &*found : nullptr;
}

bool is_repeat(const Finding& a, const Finding& b) {
  const auto key = [](const Finding& finding) {
    const Site& other = finding.other ? *finding.other : finding.site;
    return std::tie(finding.kind, finding.severity, finding.site.file, finding.site.line, other.file, other.line);
  };
  return key(a) == key(b) && (a.site.line != 0 || a.message == b.message);
}

void add_findings(std::vector<Finding>& findings, std::vector<Finding> more) {
  for (Finding& finding : more) {
    const auto known = std::ranges::find_if(findings, [&](const Finding& each) { return is_repeat(each, finding); });
    if (known != findings.end())
      known->count += finding.count;
    else
      findings.push_back(std::move(finding));
  }
  std::ranges::stable_partition(findings, &Finding::is_error);
}

bool ends_path(const std::string& path, const std::string& end) {
  const std::string file = end.starts_with("./") ? end.substr(2) : end;
  return path == file || path.ends_with('/' + file);
}

std::vector<AllowRule> parse_allow_rules(std::string_view list) {
  std::vector<AllowRule> rules;
  if (list.empty()) return rules;
  for (const std::string& item : split(list, ',')) rules.push_back(parse_allow_rule(trim(item)));
  return rules;
}

std::string text_of(const std::vector<AllowRule>& rules) {
  std::vector<std::string> items;
  for (const AllowRule& rule : rules)
    items.push_back(rule.kind + (rule.file.empty() ? "" : '@' + rule.file) +
                    (rule.line == 0 ? "" : fmt::format(":{}", rule.line)));
  return join(items, ",");
}

void apply_rules(const std::vector<AllowRule>& rules, Finding& finding) {
  const auto applies = [&](const AllowRule& rule) {
    return rule.kind == finding.kind &&
           (names_site(rule, finding.site) || (finding.other && names_site(rule, *finding.other)));
  };
  if (!finding.is_error() || std::ranges::none_of(rules, applies)) return;
  finding.severity = Severity::kWarning;
  finding.allowed = true;
}

}  // namespace fmha
