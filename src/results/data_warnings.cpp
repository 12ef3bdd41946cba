#include "results/data_warnings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace fmha {
namespace {

bool is_mismatch(const Finding& finding) {
  return finding.kind == "layout-mismatch" || finding.kind == "type-mismatch" || finding.kind == "unread";
}

bool is_non_finite(const Finding& finding) { return finding.kind == "non-finite"; }

bool saw_non_finite(const Comparison& comparison) {
  const auto is_infinite = [](const auto& gradient) { return std::isinf(gradient.second); };
  return comparison.nan_count > 0 || std::isinf(comparison.worst_ratio) || std::isinf(comparison.lse_worst_ratio) ||
         std::ranges::any_of(comparison.gradient_ratios, is_infinite);
}

void make_errors(Result& result, bool (*is_blamed)(const Finding&), const std::vector<AllowRule>& allowed) {
  for (Finding& finding : result.findings) {
    if (!is_blamed(finding)) continue;
    finding.severity = Severity::kError;
    apply_rules(allowed, finding);
  }
  std::ranges::stable_partition(result.findings, &Finding::is_error);
  if (const Finding* error = first_error(result.findings); error != nullptr && !is_failure(result.status)) {
    result.status = Status::kFail;
    result.reason = fmt::format("{}: {}", error->kind, error->message);
  }
}

}  // namespace

void settle_by_check(Result& result, const std::vector<AllowRule>& allowed) {
  if (!result.check) return;
  const std::vector<Comparison>& comparisons = result.check->comparisons;
  if (std::ranges::none_of(comparisons, saw_non_finite)) std::erase_if(result.findings, is_non_finite);
  if (std::ranges::all_of(comparisons, &Comparison::passed)) return;
  make_errors(result, is_mismatch, allowed);
  make_errors(result, is_non_finite, allowed);
}

void settle_without_reference(Result& result, bool has_program_failed, const std::vector<AllowRule>& allowed) {
  if (has_program_failed || std::ranges::any_of(result.findings, is_non_finite))
    make_errors(result, is_mismatch, allowed);
}

}  // namespace fmha
