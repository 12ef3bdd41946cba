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
  record_prediction(outcome, result);
  if (is_failure(result.status)) result.prediction.reset();
}

void record_prediction(Outcome& outcome, Result& result) {
  if (outcome.prediction) result.prediction = std::move(outcome.prediction);
  if (!outcome.why_no_prediction.empty()) result.notes.push_back(kNoPrediction + outcome.why_no_prediction);
}

void leave_unchecked(Result& result) {
  if (result.status != Status::kPass) return;
  result.status = result.prediction ? Status::kUnchecked : Status::kError;
  if (result.prediction)
    result.reason = "--predict-only checks nothing";
  else
    result.reason = result.notes.empty() ? "it launched no kernel on the simulator" : result.notes.back();
}

}  // namespace fmha
