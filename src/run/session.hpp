#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "run/machine.hpp"
#include "run/supervisor.hpp"

namespace fmha {

/// The default for whatever may import or compile.
constexpr double kSlowStartTimeoutSeconds = 300;

struct SessionOptions {
  DeviceChoice device;
  SimOptions simulator;
  std::optional<double> timeout_s;  ///< for one launch; the default depends on the device
  int64_t jobs = 1;                 ///< workers on the simulator
  bool in_process = false;
  bool wants_peer = false;
  bool starts_slowly = false;  ///< a kernel imports or compiles inside its first launch
};

/// The devices of one command, and the workers that use them.
class Session {
 public:
  /// Called in each worker. All that it refers to must be ready by now: the first worker starts here.
  using RunnerFactory = std::function<BatchRunner(std::shared_ptr<Device>)>;

  /// Looks at the machine, but takes no GPU yet. Throws EnvironmentError if the device is not there.
  Session(const SessionOptions& options, const RunnerFactory& make_runner);

  /// With the chosen devices only.
  const Environment& environment() const { return survey_.environment; }
  const DeviceSpec& device() const { return environment().devices.front(); }
  /// Not empty when "auto" has fallen back on the simulator.
  const std::string& why_no_gpu() const { return survey_.why_no_gpu; }
  /// Empty if the peer was wanted and can run.
  const std::string& why_no_peer() const { return survey_.why_no_cudnn; }

  void run(std::vector<Batch> batches, const SweepEvents& events);

 private:
  Supervisor supervisor_;
  Survey survey_;
  Supervision supervision_;
};

}  // namespace fmha
