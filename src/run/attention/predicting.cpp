#include "run/attention/predicting.hpp"

#include <utility>

#include "core/error.hpp"
#include "results/outcome.hpp"

namespace fmha {
namespace {

Outcome run_sample(Bench& bench, CaseRun& run) {
  run.workspaces->reset();
  bench.device.predict(bench.options.prediction(/*samples=*/true));
  try {
    run.kernel().bind(run.workspaces->added_to(bench.tensors.bindings()))();
  } catch (const Error&) {
    bench.device.finish();
    throw;
  }
  return bench.device.finish();
}

}  // namespace

void predict_case(Bench& bench, CaseRun& run, bool warms_up) {
  Result& result = run.result;
  on_behalf_of(run, bench.events, [&] {
    if (bench.options.predicts_only) {
      if (warms_up) run_sample(bench, run);
      Outcome outcome = run_sample(bench, run);
      outcome.counters.clear();
      record_outcome(std::move(outcome), result);
      return leave_unchecked(result);
    }
    // The verdict stands, whatever the kernel makes of outputs that are all zeros.
    Outcome outcome;
    try {
      outcome = run_sample(bench, run);
      if (outcome.status != Outcome::Status::kCompleted) outcome.why_no_prediction = outcome.reason;
    } catch (const Error& error) {
      outcome.why_no_prediction = error.what();
    }
    record_prediction(outcome, result);
  });
}

}  // namespace fmha
