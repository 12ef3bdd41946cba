#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "candidates/candidate.hpp"
#include "sweep/machine.hpp"
#include "worker/pool.hpp"

namespace fmha {

/// The default for whatever may import or compile.
constexpr double kSlowStartTimeoutSeconds = 300;

struct SessionOptions {
  DeviceChoice device;
  SimOptions simulator;
  std::optional<double> timeout_s;  ///< for one launch; the default depends on the device
  int64_t jobs = 1;                 ///< workers on the simulator
  Method simulator_flags;           ///< as they were given. They decide what it finds, so its reports name them.
  bool needs_predictions = false;
  bool in_process = false;
  bool wants_peer = false;
  bool starts_slowly = false;  ///< a kernel imports or compiles inside its first launch
};

/// The devices of one command, and the workers that use them.
class Session {
 public:
  /// Called in each worker. All that it refers to must be ready by now: the first worker starts here.
  using RunnerFactory = std::function<GroupRunner(std::shared_ptr<Device>)>;

  /// Looks at the machine, but takes no GPU yet. Throws EnvironmentError if the device is not there.
  Session(const SessionOptions& options, const RunnerFactory& make_runner);

  /// With the chosen devices only.
  const Environment& environment() const { return survey_.environment; }
  const DeviceSpec& device() const { return environment().devices.front(); }
  Target target() const { return {device(), survey_.why_no_cudnn}; }

  /// Says so if "auto" found no GPU, and refuses a flag that only the simulator obeys where there is none.
  void announce() const;
  /// With no results yet.
  Report new_report(Method method = {}) const;

  void run(std::vector<CaseGroup> groups, const SweepEvents& events);

 private:
  SessionOptions options_;
  WorkerPool pool_;
  Survey survey_;
  PoolOptions pool_options_;
};

}  // namespace fmha
