#include "results/outcome.hpp"

#include <fmt/core.h>

#include <utility>

namespace fmha {

void record_outcome(Outcome outcome, Result& result) {
  result.counters.merge(outcome.counters);
  keep_nearest(result.inspection, std::move(outcome.inspection));
  add_findings(result.findings, std::move(outcome.findings));
  if (outcome.status != Outcome::Status::kCompleted) {
    result.status = outcome.status == Outcome::Status::kHang ? Status::kHang : Status::kFault;
    result.reason = outcome.reason;
  } else if (const Finding* error = first_error(result.findings)) {
    result.status = Status::kFail;
    result.reason = fmt::format("{}: {}", error->kind, error->message);
  }
}

}  // namespace fmha
