#include "run/job/contestant.hpp"

#include <algorithm>
#include <utility>

namespace fmha {

void Contestant::choose(size_t alternative) {
  std::swap(alternatives.front(), alternatives[alternative]);
  alternatives.resize(1);
  result.tuning = candidate().tuning;
  result.counters = candidate().counters;
  result.notes = candidate().notes;
}

void Contestant::collect(const Call& call) {
  Collected collected = call.collect();
  if (gives_lse && !collected.has_lse) result.notes.emplace_back("it gives no LSE, so only O is checked");
  gives_lse &= collected.has_lse;
  record(std::move(collected.findings));
}

void Contestant::stop(Status status, std::string reason) {
  if (status == Status::kFail && !passing()) return;
  result.status = status;
  result.reason = std::move(reason);
  result.timing.reset();
}

void Contestant::record(std::vector<Finding> findings) {
  for (Finding& finding : findings) {
    stop(Status::kFail, fmt::format("{}: {}", finding.kind, finding.message));
    result.findings.push_back(std::move(finding));
  }
}

Gaps gaps_for(std::span<Contestant* const> contestants) {
  const auto bears_nan = [](const Contestant* one) { return one->candidate().declares.bears_unseen_nan; };
  return std::ranges::all_of(contestants, bears_nan) ? Gaps::kNan : Gaps::kZero;
}

}  // namespace fmha
