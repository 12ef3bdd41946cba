#include "run/job/bench.hpp"

#include <utility>

#include "gpu/gpu.hpp"

namespace fmha {

void blame_for_errors(Contestant* const& culprit, const std::function<void()>& work) {
  try {
    work();
  } catch (const GpuFault& fault) {
    culprit->stop(Status::kFault, fault.what());
    throw DeviceSpoiled{culprit};
  } catch (const Refusal& refusal) {
    culprit->stop(culprit->result.check ? Status::kError : Status::kUnsupported, refusal.what());
  } catch (const Error& error) {
    culprit->stop(Status::kError, error.what());
  }
}

void on_behalf_of(Contestant& contestant, const JobEvents& events, const std::function<void()>& work) {
  events.running(contestant.index);
  blame_for_errors(&contestant, work);
  events.running(std::nullopt);
}

bool await(Contestant& contestant, Device& device) {
  Outcome outcome = device.finish();
  contestant.result.counters.merge(outcome.counters);  // the first launch's counts stay
  contestant.record(std::move(outcome.findings));
  if (outcome.status == Outcome::Status::kCompleted) return true;
  contestant.stop(outcome.status == Outcome::Status::kHang ? Status::kHang : Status::kFault, outcome.reason);
  if (!device.spec().simulated) throw DeviceSpoiled{&contestant};
  return false;
}

}  // namespace fmha
