#include "run/attention/case_run.hpp"

#include <algorithm>
#include <utility>

namespace fmha {

void CaseRun::choose(size_t alternative) {
  std::swap(alternatives.front(), alternatives[alternative]);
  alternatives.resize(1);
  result.tuning = kernel().tuning;
  result.counters = kernel().counters;
  result.notes = kernel().notes;
  record(std::exchange(alternatives.front().warnings, {}));
}

void CaseRun::collect(const Call& call) {
  Collected collected = call.collect();
  if (gives_lse && !collected.has_lse) result.notes.emplace_back("it gives no LSE, so only O is checked");
  for (const std::string& note : collected.notes)
    if (std::ranges::count(result.notes, note) == 0) result.notes.push_back(note);
  gives_lse &= collected.has_lse;
  record(std::move(collected.findings));
}

void CaseRun::stop(Status status, std::string reason) {
  if (status == Status::kFail && !passing()) return;
  result.status = status;
  result.reason = std::move(reason);
  result.timing.reset();
}

void CaseRun::record(std::vector<Finding> findings) {
  for (Finding& finding : findings) {
    apply_rules(allowed, finding);
    if (finding.is_error()) stop(Status::kFail, fmt::format("{}: {}", finding.kind, finding.message));
  }
  add_findings(result.findings, std::move(findings));
}

Gaps gaps_for(std::span<CaseRun* const> runs) {
  const auto tolerates_nan = [](const CaseRun* one) { return one->kernel().declares.tolerates_unseen_nan; };
  return std::ranges::all_of(runs, tolerates_nan) ? Gaps::kNan : Gaps::kZero;
}

}  // namespace fmha
