#include "run/plugin.hpp"

#include "sim/simulated_device.hpp"

namespace fmha {
namespace {

/// The simulator is as strict as before for the kernel that comes next.
class Leniency {
 public:
  explicit Leniency(sim::SimulatedDevice& simulator)
      : simulator_(simulator), was_strict_(simulator.exchange_strict(false)) {}
  Leniency(const Leniency&) = delete;
  Leniency& operator=(const Leniency&) = delete;
  ~Leniency() { simulator_.exchange_strict(was_strict_); }

 private:
  sim::SimulatedDevice& simulator_;
  bool was_strict_;
};

void run_leniently(Candidate& candidate, sim::SimulatedDevice& simulator) {
  candidate.bind = [bind = std::move(candidate.bind), &simulator](const Bindings& buffers) {
    Call call = bind(buffers);
    call.enqueue = [enqueue = std::move(call.enqueue), &simulator] {
      const Leniency leniency(simulator);
      enqueue();
    };
    return call;
  };
}

}  // namespace

OrUnsupported<Alternatives> plugin_candidates(const Plugin& plugin, const RunOptions& options, const Entrant& entrant,
                                              const Problem& problem, Device& device) {
  OrUnsupported<Candidate> candidate = plugin.candidate(problem, entrant.tuning, options.declares, device);
  if (!candidate) return candidate.why();
  auto* simulator = dynamic_cast<sim::SimulatedDevice*>(&device);
  if (simulator != nullptr && candidate->is_lenient && !options.hazards_are_given)
    run_leniently(*candidate, *simulator);
  return Alternatives{std::move(*candidate)};
}

}  // namespace fmha
