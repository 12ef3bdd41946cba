#include "run/attention/bench.hpp"

#include <utility>

#include "core/file.hpp"
#include "gpu/gpu.hpp"

namespace fmha {

void blame_for_errors(CaseRun* const& culprit, const std::function<void()>& work) {
  try {
    work();
  } catch (const GpuFault& fault) {
    culprit->stop(Status::kFault, fault.what());
    throw StickyError{culprit};
  } catch (const WriteError&) {
    throw;
  } catch (const Refusal& refusal) {
    culprit->stop(culprit->result.check ? Status::kError : Status::kUnsupported, refusal.what());
  } catch (const Error& error) {
    culprit->stop(Status::kError, error.what());
  }
}

void on_behalf_of(CaseRun& run, const GroupEvents& events, const std::function<void()>& work) {
  events.running(run.index);
  blame_for_errors(&run, work);
  events.running(std::nullopt);
}

bool await(CaseRun& run, Device& device) {
  Outcome outcome = device.finish();
  run.result.counters.merge(outcome.counters);  // the first launch's counts stay
  keep_nearest(run.result.inspection, std::move(outcome.inspection));
  run.record(std::move(outcome.findings));
  if (outcome.status == Outcome::Status::kCompleted) return true;
  run.stop(outcome.status == Outcome::Status::kHang ? Status::kHang : Status::kFault, outcome.reason);
  if (!device.spec().capabilities().survives_faults) throw StickyError{&run};
  return false;
}

}  // namespace fmha
