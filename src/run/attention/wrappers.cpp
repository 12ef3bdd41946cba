#include "run/attention/wrappers.hpp"

#include <nvtx3/nvToolsExt.h>

#include <utility>

#include "sim/simulated_device.hpp"

namespace fmha {
namespace {

class Range {
 public:
  explicit Range(const std::string& name) { nvtxRangePushA(name.c_str()); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range() { nvtxRangePop(); }
};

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

using Enqueue = std::function<void()>;

void wrap_calls(PreparedKernel& kernel, const std::function<void(const Enqueue&)>& wrapper) {
  kernel.bind = [bind = std::move(kernel.bind), wrapper](const Bindings& buffers) {
    Call call = bind(buffers);
    call.enqueue = std::bind_front(wrapper, std::move(call.enqueue));
    return call;
  };
}

}  // namespace

void mark_for_profiler(PreparedKernel& kernel, const std::string& label) {
  wrap_calls(kernel, [label](const Enqueue& enqueue) {
    const Range tool("fmha-bench");
    const Range result(label);
    enqueue();
  });
}

void run_leniently(PreparedKernel& kernel, Device& device) {
  if (auto* simulator = dynamic_cast<sim::SimulatedDevice*>(&device))
    wrap_calls(kernel, [simulator](const Enqueue& enqueue) {
      const Leniency leniency(*simulator);
      enqueue();
    });
}

}  // namespace fmha
