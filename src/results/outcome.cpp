#include "results/outcome.hpp"

#include <fmt/core.h>

#include <utility>

namespace fmha {

void record_outcome(Outcome outcome, Result& result) {
  result.counters.merge(outcome.counters);
  result.findings = std::move(outcome.findings);
  if (outcome.status != Outcome::Status::kCompleted) {
    result.status = outcome.status == Outcome::Status::kHang ? Status::kHang : Status::kFault;
    result.reason = outcome.reason;
  } else if (!result.findings.empty()) {
    result.status = Status::kFail;
    result.reason = fmt::format("{}: {}", result.findings.front().kind, result.findings.front().message);
  }
}

}  // namespace fmha
